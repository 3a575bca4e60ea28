#include "base/temporary_folder.h"

#include <random>

#include "base/error.h"
#include "base/printable.h"
#include "base/windows/owner_only.h"

namespace ridge {

TemporaryFolder::TemporaryFolder() {
  std::wstring parent(GetTempPathW(0, nullptr), 0);
  parent.resize(GetTempPathW(parent.size(), parent.data()));
  std::random_device random;
  path_ = std::filesystem::path(parent) / format_text("ridge-{:08x}{:08x}", random(), random());
  if (const std::error_code error = outcome(CreateDirectoryW(path_.c_str(), owner_only()))) {
    throw InputError("cannot make a folder in {}: {}; set TMP to another", printable_path(parent), error.message());
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ridge
