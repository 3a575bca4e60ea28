#include "base/temporary_folder.h"

#include <cerrno>
#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/printable.h"

namespace ridge {

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment_variable("TMPDIR").value_or("/tmp");
  std::string name = parent + "/ridge-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    const std::string reason = std::generic_category().message(errno);
    throw InputError("cannot make a folder in {}: {}; set TMPDIR to another", printable_path(parent), reason);
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ridge
