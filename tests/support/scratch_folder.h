#pragma once

#include <filesystem>
#include <string>

#include "base/append_file.h"
#include "base/temporary_folder.h"

namespace ridge::test {

struct ScratchFolder {
  void write(const std::filesystem::path& name, std::string_view text) const {
    std::filesystem::create_directories((path / name).parent_path());
    AppendFile file(path / name);
    file.clear();
    file.append(text);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path();
};

}  // namespace ridge::test
