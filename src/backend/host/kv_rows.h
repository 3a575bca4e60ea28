#pragma once

// One head's key or value as the host's caches hold it, in 16-bit units: the codes, packed from the lowest bit, and
// then the scales. graph/kv_modes.h says what they mean.

#include <cstdint>
#include <span>

#include "graph/kv_modes.h"

namespace ridge {

// For queries and keys. It does nothing in f16.
void rotate_head(KvMode mode, std::span<float> head);

// The key is already rotated.
void encode_key(KvMode mode, std::span<const float> key, uint16_t* row);
void decode_key(KvMode mode, const uint16_t* row, std::span<float> key);

void encode_value(KvMode mode, std::span<const float> value, uint16_t* row);
void decode_value(KvMode mode, const uint16_t* row, std::span<float> value);

}  // namespace ridge
