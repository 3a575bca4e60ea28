#include "ops/ties.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "backend/host/kv_rows.h"
#include "backend/host/row_math.h"

namespace ridge::test {
namespace {

using Head = std::vector<float>;

// Devices differ by about a tenth of this before rounding.
constexpr float kMargin = 1e-5F;
// Less than the gap between two codes, and more than an f16 scale's last bit makes.
constexpr float kOtherCode = 0.005F;

Head key_as_stored(const Attention& op, Head key, uint32_t position) {
  if (op.key_norm) normalise(key, *op.key_norm);
  const size_t pairs = op.rope.frequencies.size();
  const bool halves = op.rope.pairing == RopePairing::Halves;
  for (size_t m = 0; m < pairs; ++m) {
    const float angle = static_cast<float>(position) * op.rope.frequencies[m];
    float& x = key[halves ? m : 2 * m];
    float& y = key[halves ? m + pairs : 2 * m + 1];
    std::tie(x, y) = std::pair(op.rope.magnitude * (x * std::cos(angle) - y * std::sin(angle)),
                               op.rope.magnitude * (x * std::sin(angle) + y * std::cos(angle)));
  }
  rotate_head(op.kv_mode, key);
  return key;
}

bool has_tie(KvMode mode, const Head& head, bool is_key) {
  const auto rounded = [&](float shift) {
    Head shifted = head;
    for (float& number : shifted) number += shift;
    std::vector<uint16_t> row(head.size());
    (is_key ? encode_key : encode_value)(mode, shifted, row.data());
    (is_key ? decode_key : decode_value)(mode, row.data(), shifted);
    return shifted;
  };
  return !std::ranges::equal(rounded(-kMargin), rounded(kMargin),
                             [](float low, float high) { return std::abs(high - low) < kOtherCode; });
}

}  // namespace

void redraw_ties(const Attention& op, Slice source, const Batch& batch, std::span<float> numbers, Random& random) {
  const bool is_key = source.buffer == op.key.buffer;
  if (op.kv_mode == KvMode::F16 || (!is_key && source.buffer != op.value.buffer)) return;
  for (const Span& span : batch.spans) {
    for (uint32_t i = 0; i < span.rows * op.kv_heads; ++i, numbers = numbers.subspan(op.head_size)) {
      Head head(numbers.begin(), numbers.begin() + op.head_size);
      while (has_tie(op.kv_mode, is_key ? key_as_stored(op, head, span.position + i / op.kv_heads) : head, is_key))
        head = random.normal(op.head_size);
      std::ranges::copy(head, numbers.begin());
    }
  }
}

}  // namespace ridge::test
