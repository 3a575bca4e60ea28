#include "backend/host/kv_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/half.h"

namespace ridge {
namespace {

constexpr uint32_t kUnitBits = 16;
constexpr uint32_t kMostLevels = 16;

void encode_bytes(std::span<const float> head, uint16_t* row) {
  auto* codes = reinterpret_cast<unsigned char*>(row);
  for (size_t run = 0; run < head.size() / kScaleRun; ++run) {
    float largest = 0;
    for (const float x : head.subspan(run * kScaleRun, kScaleRun)) {
      if (std::isnan(x) || std::abs(x) > largest) largest = std::abs(x);
    }
    const float step = largest / 127;
    row[head.size() / 2 + run] = float_to_half(step);
    for (size_t i = run * kScaleRun; i < (run + 1) * kScaleRun; ++i) {
      codes[i] = step > 0 ? std::lrint(std::clamp(head[i] / step, -127.0F, 127.0F)) : 0;
    }
  }
}

void decode_bytes(const uint16_t* row, std::span<float> head) {
  const auto* codes = reinterpret_cast<const unsigned char*>(row);
  for (size_t i = 0; i < head.size(); ++i) {
    head[i] = static_cast<int8_t>(codes[i]) * half_to_float(row[head.size() / 2 + i / kScaleRun]);
  }
}

void encode_levels(const KvModeInfo& mode, std::span<const float> key, uint16_t* row) {
  const float squares = std::inner_product(key.begin(), key.end(), key.begin(), 0.0F);
  const float step = mode.reach * std::sqrt(squares / key.size());
  const uint32_t count = 1U << mode.key_bits;
  std::array<float, kMostLevels> levels{};
  for (uint32_t code = 0; code < count; ++code) levels[code] = mode.level(code);

  float level_squares = 0;
  uint32_t pending = 0;
  uint32_t pending_bits = 0;
  for (const float x : key) {
    uint32_t code = 0;
    for (uint32_t i = 1; i < count; ++i) code += x > (levels[i - 1] + levels[i]) / 2 * step ? 1 : 0;
    level_squares += levels[code] * levels[code];
    pending |= code << pending_bits;
    pending_bits += mode.key_bits;
    if (pending_bits < kUnitBits) continue;
    *row++ = pending;
    pending >>= kUnitBits;
    pending_bits -= kUnitBits;
  }
  const float scale = std::sqrt(squares / level_squares);
  std::memcpy(row, &scale, sizeof scale);
}

void decode_levels(const KvModeInfo& mode, const uint16_t* row, std::span<float> key) {
  float scale = 0;
  std::memcpy(&scale, row + key.size() * mode.key_bits / kUnitBits, sizeof scale);
  for (size_t i = 0; i < key.size(); ++i) {
    const size_t bit = i * mode.key_bits;
    const uint32_t units = row[bit / kUnitBits] | uint32_t{row[bit / kUnitBits + 1]} << kUnitBits;
    key[i] = scale * mode.level(units >> bit % kUnitBits & ((1U << mode.key_bits) - 1));
  }
}

}  // namespace

void rotate_head(KvMode mode, std::span<float> head) {
  if (mode == KvMode::F16) return;
  thread_local std::vector<float> factors;
  if (factors.size() != head.size()) factors = rotation_factors(head.size());
  std::ranges::transform(head, factors, head.begin(), std::multiplies());
  const size_t run = rotation_run(head.size());
  for (size_t gap = 1; gap < run; gap *= 2) {
    for (size_t first = 0; first < head.size(); first += 2 * gap) {
      for (size_t i = first; i < first + gap; ++i) {
        const float other = head[i + gap];
        head[i + gap] = head[i] - other;
        head[i] += other;
      }
    }
  }
}

void encode_key(KvMode mode, std::span<const float> key, uint16_t* row) {
  info(mode).has_levels() ? encode_levels(info(mode), key, row) : encode_value(mode, key, row);
}

void decode_key(KvMode mode, const uint16_t* row, std::span<float> key) {
  info(mode).has_levels() ? decode_levels(info(mode), row, key) : decode_value(mode, row, key);
}

void encode_value(KvMode mode, std::span<const float> value, uint16_t* row) {
  if (mode == KvMode::F16) {
    std::ranges::transform(value, row, float_to_half);
  } else {
    encode_bytes(value, row);
  }
}

void decode_value(KvMode mode, const uint16_t* row, std::span<float> value) {
  if (mode == KvMode::F16) {
    std::transform(row, row + value.size(), value.begin(), half_to_float);
  } else {
    decode_bytes(row, value);
  }
}

}  // namespace ridge
