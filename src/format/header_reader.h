// Bounds-checked reading of a binary header.

#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "format/model_file.h"

namespace ridge {

// Reads a file's header from the start, and refuses the file if the header runs past its end.
class HeaderReader {
 public:
  explicit HeaderReader(const ModelFile& file) : file_(file), rest_(file.text()) {}

 protected:
  uint64_t position() const { return file_.text().size() - rest_.size(); }

  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size()) file_.refuse_cut_header();
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T number() {
    T result;
    const std::string_view bytes = take(sizeof result);
    std::memcpy(&result, bytes.data(), bytes.size());
    return result;
  }

  const ModelFile& file_;
  std::string_view rest_;
};

}  // namespace ridge
