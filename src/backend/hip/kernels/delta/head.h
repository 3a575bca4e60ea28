#pragma once

// What every step of the delta rule shares: a value head's state, convolution, rates and gated norm. A wave takes one
// query, key or value at a time, with four channels in each lane.
//
// A slot holds, for each value head, S as [value][key], padded with zeros, and then the head's own copy of the last
// inputs of its query, key and value channels. So no two heads share any state.

#include "backend/gpu/params/batch.h"
#include "backend/gpu/params/delta.h"
#include "backend/hip/kernels/common/prelude.h"

namespace ridge::hip {

inline constexpr uint kLargestHead = 4 * kLanes;

struct Layer {
  const params::DeltaConstants& shape;
  const params::DeltaBuffers& buffers;
  const params::DeltaArguments& arguments;

  DEVICE uint key_quads() const { return shape.key_size / 4; }
  DEVICE uint value_quads() const { return shape.value_size / 4; }
  DEVICE uint padded_keys() const { return ceil_div(shape.key_size, 64) * 64; }
  DEVICE uint padded_values() const { return ceil_div(shape.value_size, 32) * 32; }
  DEVICE uint head_quads() const { return 2 * key_quads() + value_quads(); }
  DEVICE uint quads() const { return 2 * shape.key_heads * key_quads() + shape.value_heads * value_quads(); }

  DEVICE params::Span span(uint index) const { return constants_of<params::Span>(buffers.spans)[index]; }
  DEVICE Array<const Float4> taps() const { return constants_of<Float4>(buffers.constants); }
  DEVICE Array<const Float4> norm_weights() const { return taps().from(shape.taps * quads()); }

  DEVICE float alpha(uint row, uint head) const {
    return array_of<float>(buffers.alpha_sources)[row_start(arguments.alpha, row) + head];
  }
  DEVICE float beta(uint row, uint head) const {
    return array_of<float>(buffers.beta_sources)[row_start(arguments.beta, row) + head];
  }

  DEVICE float log_decay(float alpha, uint head) const {
    const Float4 terms = norm_weights()[value_quads() + head];
    const float x = alpha + terms.y;
    // log(1 + small) would lose the digits that set how long a head remembers.
    const float small = exp(-abs(x));
    const float series = small * (1 - small * (0.5F - small * (1.0F / 3 - small / 4)));
    return terms.x * (max(x, 0) + (small < 0.03F ? series : log(1 + small)));
  }

  DEVICE Array<Float4> results(uint row, uint head) const {
    return array_of<Float4>(buffers.results).from(row_start(arguments.result, row) / 4 + head * value_quads());
  }
};

// The gated norm of one row of a head. Making it starts its loads.
class GatedNorm {
 public:
  DEVICE GatedNorm() = default;
  DEVICE GatedNorm(const Layer& layer, uint row, uint head) {
    const uint first = row_start(layer.arguments.gate, row) / 4 + head * layer.value_quads();
    gate_ = array_of<Float4>(layer.buffers.gate_sources).from(first)[own_quad(layer)];
    weight_ = layer.norm_weights()[own_quad(layer)];
  }

  DEVICE static uint own_quad(const Layer& layer) { return min(lane_index(), layer.value_quads() - 1); }

  // `x` is that quad of S'q, for a query of length 1.
  DEVICE void store(const Layer& layer, uint row, uint head, Float4 x) const {
    const bool present = lane_index() < layer.value_quads();
    const float squares = wave_sum(present ? dot(x, x) : 0);
    x *= inverse_sqrt(squares / layer.shape.value_size + layer.arguments.epsilon * layer.shape.key_size);
    x *= weight_ * sigmoid(gate_);
    if (!layer.shape.sigmoid_gate) x *= gate_;
    if (present) layer.results(row, head)[lane_index()] = x;
  }

 private:
  Float4 gate_;
  Float4 weight_;
};

enum class Role : uint { Query, Key, Value };

// Some of a head's channels, in quads.
struct Channels {
  uint in_layer;
  uint in_head;
  uint count;

  DEVICE bool has_lane() const { return lane_index() < count; }
  DEVICE uint own() const { return min(lane_index(), count - 1); }
};

// A run of tokens, before and after the convolution.
template <uint kRun>
struct Convolved {
  Float4 inputs[kRun];
  Float4 values[kRun];
};

// One value head of one span.
class Head {
 public:
  DEVICE Head(const Layer& layer, params::Span span, uint index) : layer_(layer), span_(span), index_(index) {
    const params::DeltaConstants& shape = layer.shape;
    const uint matrix_quads = layer.padded_values() * layer.padded_keys() / 4;
    state_ = (span.slot * shape.value_heads + index) * (matrix_quads + (shape.taps - 1) * layer.head_quads());
    history_ = state_ + matrix_quads;
  }

  DEVICE Array<Float4> state() const { return array_of<Float4>(layer_.buffers.states).from(state_); }

  DEVICE Channels channels(Role role) const {
    const uint keys = layer_.key_quads(), values = layer_.value_quads();
    const uint in_head = uint(role) * keys;
    const uint before = in_head * layer_.shape.key_heads;
    if (role == Role::Value) return {before + index_ * values, in_head, values};
    return {before + key_head() * keys, in_head, keys};
  }

  // With its SiLU. Tokens past the span's end repeat its last input, and lanes past the channels' end the last lane.
  template <uint kRun>
  DEVICE Convolved<kRun> convolve(Channels channels, uint first) const {
    Convolved<kRun> run{};
    if (layer_.shape.taps == kUsualTaps) {
      // Nothing branches here, so all loads overlap.
      Float4 window[kUsualTaps - 1 + kRun], weights[kUsualTaps];
      UNROLL(i, kUsualTaps - 1) window[i] = input_or_history(channels, first + i - (kUsualTaps - 1));
      UNROLL(i, kRun) window[kUsualTaps - 1 + i] = run.inputs[i] = inputs(channels, first + i)[channels.own()];
      UNROLL(tap, kUsualTaps) weights[tap] = tap_weights(channels, tap);
      UNROLL(i, kRun) {
        run.values[i] = weights[0] * window[i];
        UNROLL(tap, kUsualTaps - 1) run.values[i] += weights[tap + 1] * window[i + tap + 1];
      }
    } else {
#pragma nounroll
      for (uint tap = 0; tap < layer_.shape.taps; ++tap) {
        const uint oldest = first + tap + 1 - layer_.shape.taps;
        UNROLL(i, kRun) run.inputs[i] = input_or_history(channels, oldest + i);
        UNROLL(i, kRun) run.values[i] += tap_weights(channels, tap) * run.inputs[i];
      }
    }
    UNROLL(i, kRun) run.values[i] = silu(run.values[i]);
    return run;
  }

  // Only when nothing will convolve these channels again.
  DEVICE void advance_history(Role role) const {
    const Channels own = channels(role);
    if (!own.has_lane()) return;
#pragma nounroll
    for (int first = 1 - int(layer_.shape.taps); first < 0; first += kUsualTaps - 1) {
      Float4 kept[kUsualTaps - 1];
      UNROLL(i, kUsualTaps - 1) kept[i] = input_or_history(own, span_.rows + first + i);
      UNROLL(i, kUsualTaps - 1) {
        if (const int token = first + i; token < 0) history(own, token)[lane_index()] = kept[i];
      }
    }
  }

 private:
  static constexpr uint kUsualTaps = 4;

  DEVICE uint key_head() const {
    const params::DeltaConstants& shape = layer_.shape;
    return shape.grouped_heads ? index_ * shape.key_heads / shape.value_heads : index_ % shape.key_heads;
  }

  DEVICE Float4 tap_weights(Channels channels, uint tap) const {
    return layer_.taps().from(tap * layer_.quads() + channels.in_layer)[channels.own()];
  }

  DEVICE Array<const Float4> inputs(Channels channels, uint token) const {
    const uint start = row_start(layer_.arguments.mixed, span_.first_row + min(token, span_.rows - 1)) / 4;
    return array_of<Float4>(layer_.buffers.mixed_sources).from(start + channels.in_layer);
  }

  // Token -1 is the last before the span.
  DEVICE Array<Float4> history(Channels channels, int token) const {
    const uint start = history_ + (layer_.shape.taps - 1 + token) * layer_.head_quads();
    return array_of<Float4>(layer_.buffers.states).from(start + channels.in_head);
  }

  DEVICE Float4 input_or_history(Channels channels, int token) const {
    const auto row = token < 0 ? history(channels, token).as<const Float4>() : inputs(channels, token);
    // A mask, because the compiler would put a branch around the load.
    const uint mask = opaque(uniform(token < 0 && span_.position == 0 ? 0 : ~0U));
    return bit_cast<Float4>(bit_cast<Uint4>(row[channels.own()]) & mask);
  }

  Layer layer_;
  params::Span span_;
  uint index_;
  uint state_;
  uint history_;
};

// Gives a query or a key the length 1, and zeros past its end.
DEVICE Float4 normalised(Float4 x, Channels channels) {
  const float factor = inverse_sqrt(wave_sum(channels.has_lane() ? dot(x, x) : 0) + 1e-6F);
  return x * (channels.has_lane() ? factor : 0);
}

}  // namespace ridge::hip
