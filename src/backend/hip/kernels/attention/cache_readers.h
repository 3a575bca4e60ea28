#pragma once

// Bring a run of the cache to registers, and from there to the stage. Keys and values take turns in the registers.

#include "backend/hip/kernels/attention/codes.h"
#include "backend/hip/kernels/attention/stage.h"

namespace ridge::hip {

template <uint kPadded, uint kThreads>
class HalfReader {
 public:
  using OwnStage = RunStage<kPadded, 2>;

  DEVICE explicit HalfReader(const params::Flash& call)
      : keys_(array_of<Uint4>(call.buffers.keys)), values_(array_of<Uint4>(call.buffers.values)) {}

  DEVICE void fetch_keys(uint run) {
    const Uint4* own = &keys_[run * kSlabWords + own_token() * kSlabTurns * kTokenLanes + own_key_word()];
    UNROLL(i, kTurns) fetched_[i] = own[i / kSlabTurns * kSlabWords + i % kSlabTurns * kTokenLanes];
  }

  DEVICE void fetch_values(uint run) {
    const Uint4* own = &values_[run * kSlabWords + thread_index()];
    UNROLL(i, kTurns) fetched_[i] = own[i * kThreads];
  }

  DEVICE void stage_keys(OwnStage& stage) const {
    Uint4* own = &stage.key(own_token(), own_key_word());
    UNROLL(i, kTurns) own[i * kTokenLanes] = fetched_[i];
  }

  DEVICE void stage_values(OwnStage& stage, uint written) {
    if (written < kRunTokens) {
      const Uint4 mask = written_halves(written);
      UNROLL(i, kTurns) fetched_[i] &= mask;
    }
    Uint4* own = &stage.value(thread_index() / kRunWords, own_value_word());
    UNROLL(i, kTurns) own[i * kThreads / kRunWords] = fetched_[i];
  }

 private:
  static constexpr uint kSlabWords = kRunTokens * slab_size(kPadded) / 8;
  static constexpr uint kSlabTurns = kSlabWords / kThreads;
  static constexpr uint kTurns = slabs_of(kPadded) * kSlabTurns;
  static constexpr uint kTokenLanes = kThreads / kRunTokens;

  static DEVICE uint own_token() { return thread_index() / kTokenLanes; }
  static DEVICE uint own_key_word() { return thread_index() % kTokenLanes; }

  Array<const Uint4> keys_;
  Array<const Uint4> values_;
  Uint4 fetched_[kTurns];
};

// A thread takes one piece of each slab.
template <uint kPadded, uint kThreads>
class CodeReader {
 public:
  using OwnStage = RunStage<kPadded, 1>;

  DEVICE explicit CodeReader(const params::Flash& call)
      : keys_(array_of<uint>(call.buffers.keys)),
        values_(array_of<uint>(call.buffers.values)),
        layout_{kPieces, call.constants.codes.key_bits},
        bend_(call.constants.codes.bend) {}

  DEVICE void fetch_keys(uint run) {
    const uint bits = layout_.key_bits;
    UNROLL(slab, kSlabs) {
      const auto words = keys_.from((run + slab) * layout_.key_words());
      Piece& piece = fetched_[slab];
      piece.scales.x = words.from(layout_.key_scales())[bits == 8 ? own_piece() / 2 : own_piece() % kRunTokens];
      if (bits % 4 == 0) {
        UNROLL(i, 2) piece.words[i] = words.as<const Uint4>().from(i * (bits / 8) * kPieces)[own_piece()];
      } else {
        UNROLL(i, 3) piece.words[0][i] = words.from(min(i, bits - 1) * kPieces)[own_piece()];
      }
    }
  }

  DEVICE void fetch_values(uint run) {
    UNROLL(slab, kSlabs) {
      const auto words = values_.from((run + slab) * layout_.value_words()).template as<const Uint4>();
      UNROLL(i, 2) fetched_[slab].words[i] = words.from(i * kPieces)[own_piece()];
      fetched_[slab].scales = words.from(layout_.value_scales() / 4)[own_piece() / 32 * kRunWords + own_value_word()];
    }
  }

  DEVICE void stage_keys(OwnStage& stage) const {
    if (!has_piece()) return;
    if (layout_.key_bits == 8) return stage_key_codes<8>(stage);
    if (layout_.key_bits == 4) return stage_key_codes<4>(stage);
    if (layout_.key_bits == 3) return stage_key_codes<3>(stage);
    stage_key_codes<2>(stage);
  }

  DEVICE void stage_values(OwnStage& stage, uint written) {
    if (!has_piece()) return;
    if (written < kRunTokens) {
      const Uint4 mask = written_halves(written);
      UNROLL(slab, kSlabs) fetched_[slab].scales &= mask;
    }
    Uint4* own = &stage.value(thread_index() / kRunWords * 4, own_value_word());
    UNROLL(slab, kSlabs)
      UNROLL(i, 4) {
        own[slab * kPieces + i] = expand_value_bytes(fetched_[slab].words[i / 2], i % 2, fetched_[slab].scales);
      }
  }

 private:
  static constexpr uint kSlabs = slabs_of(kPadded);
  static constexpr uint kPieces = slab_size(kPadded);
  static_assert(kPieces <= kThreads);

  struct Piece {
    Uint4 words[2];
    Uint4 scales;
  };

  static DEVICE bool has_piece() { return kPieces == kThreads || wave_index() < kPieces / kLanes; }
  static DEVICE uint own_piece() { return has_piece() ? thread_index() : 0; }

  template <uint kBits>
  DEVICE void stage_key_codes(OwnStage& stage) const {
    Uint4* own = &stage.key(thread_index() % kRunTokens, thread_index() / kRunTokens * 4);
    UNROLL(slab, kSlabs) {
      const Piece& piece = fetched_[slab];
      const Half2 scale = kBits == 8 ? bit_cast<Half2>(piece.scales.x >> thread_index() % 2 * 16).x
                                     : Half(bit_cast<float>(uint{piece.scales.x}));
      UNROLL(i, 4) {
        Uint4 halves;
        if constexpr (kBits == 8) {
          halves = expand_key_bytes(i % 2 == 0 ? piece.words[i / 2].xy : piece.words[i / 2].zw, scale);
        } else {
          UNROLL(j, 4) halves[j] = expand_levels<kBits>(piece.words[0], i * 4 + j, scale, scale * Half(bend_));
        }
        own[slab * kPieces / 8 + i] = halves;
      }
    }
  }

  Array<const uint> keys_;
  Array<const uint> values_;
  CodedRun layout_;
  float bend_;
  Piece fetched_[kSlabs];
};

}  // namespace ridge::hip
