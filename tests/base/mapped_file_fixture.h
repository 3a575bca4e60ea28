// A file to map, and ways to change it.

#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/mapped_file.h"
#include "support/scratch_folder.h"

namespace ridge::test {

namespace fs = std::filesystem;

inline constexpr size_t kSize = 1 << 20;

class MappedFileTest : public testing::Test {
 protected:
  MappedFileTest() {
    scratch_.write("model", std::string(kSize, 'a'));
    fs::last_write_time(path_, published_);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // files' clocks tick coarsely
  }

  void overwrite(std::streamoff place, const std::string& bytes) const {
    std::fstream(path_, std::ios::in | std::ios::out).seekp(place) << bytes;
  }

  static std::string complaint() {
    try {
      require_unchanged_files();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  const ScratchFolder scratch_;
  const fs::path path_ = scratch_.path / "model";
  const fs::file_time_type published_ = fs::file_time_type::clock::now() - std::chrono::hours(1);
};

}  // namespace ridge::test
