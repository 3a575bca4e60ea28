#pragma once

// hipfire's container: a header, a JSON object, the tensors' table, and their data without padding.

#include <cstdint>
#include <string_view>

#include "format/checkpoint.h"
#include "format/model_file.h"

namespace ridge {

inline constexpr std::string_view kHfqMagic = "HFQM";
inline constexpr uint32_t kHfqVersion = 1;
inline constexpr uint64_t kHfqHeaderBytes = 32;

// AWQ's scales become part of the tensors that they belong to.
Checkpoint::Contents read_hfq(const ModelFile& file);

// Of a type that an HFQ file can hold.
uint8_t hfq_type_id(WeightType type);

}  // namespace ridge
