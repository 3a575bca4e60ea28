// The GGUF reader.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"
#include "format/model_file.h"

namespace ridge {

// Reads a GGUF, with the other parts if it is one of a set.
Checkpoint::Contents read_gguf(const ModelFile& file);

enum class GgufValueType : uint32_t { U8, I8, U16, I16, U32, I32, F32, Flag, Text, List, U64, I64, F64 };

// A key with its exact encoding. Metadata forgets the width of a number, but other programs' readers insist on it.
struct StoredKey {
  std::string_view name;
  std::string_view typed_value;
};

std::vector<StoredKey> stored_gguf_keys(const ModelFile& file);

// The name of a part of a split GGUF: STEM-00002-of-00003.gguf.
struct SplitName {
  std::string stem;
  std::string ending;   // .gguf, in either case
  uint32_t number = 0;  // from 1
  uint32_t count = 0;

  static std::optional<SplitName> parse(std::string_view name);
  std::string part(uint32_t part_number) const;
};

}  // namespace ridge
