#pragma once

// Brings eight selected blocks to registers, and from there to the stage as f16.

#include "backend/hip/kernels/attention/codes.h"
#include "backend/hip/kernels/attention/stage.h"
#include "backend/hip/kernels/sparse/layout.h"

namespace ridge::hip {

// For keys a thread takes words of one block. For values it takes the same words of two, which makes rows of eight
// tokens.
template <uint kPadded, bool kCoded, uint kThreads>
class BlockReader {
 public:
  using OwnStage = RunStage<kPadded, 1>;

  // Of the selection, for a thread's blocks.
  struct Entries {
    uint keys;
    uint values[2];
  };

  DEVICE BlockReader(const params::SparseFlash& call, uint head)
      : cells_(array_of<Uint4>(call.buffers.cells)),
        lines_(array_of<Uint4>(call.buffers.lines)),
        layout_{kPadded, kCoded, call.constants.layer.kv_heads},
        head_(head) {}

  static DEVICE Entries entries(Array<const uint> selection, uint first_key, uint keys) {
    const auto entry = [&](uint block) INLINED {
      return selection[min(first_key / kBlockTokens + block, (keys - 1) / kBlockTokens)];
    };
    return {entry(thread_index() / kKeyLanes), {entry(own_value_word() * 2), entry(own_value_word() * 2 + 1)}};
  }

  DEVICE void fetch_keys(const Entries& entries) {
    const Uint4* words = keys_of(entries.keys);
    UNROLL(i, kKeyTurns) fetch(i, words, key_word(i));
  }

  DEVICE void fetch_values(const Entries& entries) {
    UNROLL(j, 2) {
      const Uint4* words = keys_of(entries.values[j]) + layout_.side_words();
      UNROLL(i, kValueTurns) fetch(2 * i + j, words, value_word(i));
    }
  }

  DEVICE void stage_keys(OwnStage& stage) const {
    UNROLL(i, kKeyTurns) {
      const uint word = key_word(i), token = thread_index() / kKeyLanes * kBlockTokens + word / kTokenWords;
      if constexpr (kCoded) {
        const Half2 scale = bit_cast<Half2>(uint(bit_cast<uint64_t>(scales_[i]) >> word / 2 % 4 * 16)).x;
        stage.key(token, word % kTokenWords * 2) = expand_key_bytes(fetched_[i].xy, scale);
        stage.key(token, word % kTokenWords * 2 + 1) = expand_key_bytes(fetched_[i].zw, scale);
      } else {
        stage.key(token, word % kTokenWords) = fetched_[i];
      }
    }
  }

  DEVICE void stage_values(OwnStage& stage, uint written) const {
    const Uint4 mask = written_halves(written);
    UNROLL(i, kValueTurns)
      UNROLL(j, 2) {
        const Uint4 first = fetched_[2 * i], second = fetched_[2 * i + 1];
        const Uint4 both = j == 0 ? joined(first.xy, second.xy) : joined(first.zw, second.zw);
        const uint piece = value_word(i) * 2 + j;
        if constexpr (kCoded) {
          const Uint4 scales = joined(scales_[2 * i], scales_[2 * i + 1]) & mask;
          UNROLL(k, 2) stage.value(piece * 2 + k, own_value_word()) = expand_value_bytes(both, k, scales);
        } else {
          stage.value(piece, own_value_word()) = both & mask;
        }
      }
  }

 private:
  static constexpr uint kWords = CellLayout{kPadded, kCoded, 1}.number_words();
  static constexpr uint kTokenWords = kWords / kBlockTokens;
  static constexpr uint kKeyLanes = kThreads / (kRunTokens / kBlockTokens);
  static constexpr uint kValueLanes = kThreads / kRunWords;
  static constexpr uint kKeyTurns = kWords / kKeyLanes;
  static constexpr uint kValueTurns = ceil_div(kWords, kValueLanes);
  static_assert(kWords % kKeyLanes == 0);

  static DEVICE uint key_word(uint turn) { return turn * kKeyLanes + thread_index() % kKeyLanes; }
  static DEVICE uint value_word(uint turn) { return min(turn * kValueLanes + thread_index() / kRunWords, kWords - 1); }
  static DEVICE Uint4 joined(Uint2 a, Uint2 b) { return {a.x, a.y, b.x, b.y}; }

  DEVICE const Uint4* keys_of(uint entry) const {
    return (entry >= kResident ? &lines_[0] : &cells_[0]) + layout_.keys_of(entry & ~kResident, head_);
  }

  DEVICE void fetch(uint into, const Uint4* words, uint word) {
    fetched_[into] = words[word];
    if constexpr (kCoded) scales_[into] = ((const Uint2*)(words + kWords))[word / 8];
  }

  Array<const Uint4> cells_;
  Array<const Uint4> lines_;
  CellLayout layout_;
  uint head_;
  Uint4 fetched_[2 * kValueTurns];
  Uint2 scales_[2 * kValueTurns];
};

}  // namespace ridge::hip
