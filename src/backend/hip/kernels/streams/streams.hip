// The kernels of the ops on a residual of several streams.

#include "backend/gpu/params/streams.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/held_row.h"

namespace ridge::hip {

// Adds a branch to one stream of one token, or starts the stream from it, and normalises the result.
KERNEL(256) void spread(Call<params::Spread> call) {
  struct Inputs {
    Float4 stream, branch, weight;
  };
  const auto& form = call.constants;
  const auto& buffers = call.buffers;
  const auto& given = call.arguments;
  const uint first = group_x() * form.quads;
  const auto streams = quads_of(buffers.streams, given.stream, group_y()).from(first);
  const float strength = form.strengths ? floats_of(buffers.strengths, given.strength, group_y())[group_x()] : 0;
  const auto row = hold_row<4>(form.quads, call.threads, [&](uint quad) INLINED {
    Inputs in{};
    if (!form.branch || form.strengths) in.stream = streams[quad];
    if (form.branch) in.branch = quads_of(buffers.branches, given.branch, group_y())[quad];
    if (form.norm) in.weight = constants_of<Float4>(buffers.norm_weights)[first + quad];
    return in;
  });
  const float gain = form.strengths ? 2 * sigmoid(strength) : 1;
  const auto sum = [&](const Inputs& in) INLINED { return in.stream + gain * in.branch; };
  float factor = 0;
  if (form.norm)
    factor = inverse_sqrt(row.mean([&](const Inputs& in) INLINED { return squares_of(sum(in)); }) + given.epsilon);
  row.for_each([&](uint quad, const Inputs& in) INLINED {
    if (form.branch) streams[quad] = sum(in);
    if (form.norm) quads_of(buffers.results, given.result, group_y())[first + quad] = sum(in) * factor * in.weight;
  });
}

// A thread takes four values, in place.
KERNEL(128) void silu(Call<params::Silu> call) {
  const auto results = quads_of(call.buffers.results, call.arguments.result, group_y());
  const uint quad = group_x() * call.threads + thread_index();
  if (quad < call.arguments.quads) results[quad] = silu(results[quad]);
}

// Sums the gated streams, and clears the branch. A thread takes four values of each stream.
KERNEL(128) void blend(Call<params::Blend> call) {
  constexpr uint kTogether = 4;
  const auto& [quads, count] = call.constants;
  const auto& [stream, gate, branch, result] = call.arguments;
  const uint quad = group_x() * call.threads + thread_index();
  if (quad >= quads) return;
  Float4 sum = 0;
  for (uint first = 0; first < count; first += kTogether) {
    Float4 gates[kTogether], streams[kTogether];
    UNROLL(i, kTogether) {
      const uint at = min(first + i, count - 1) * quads + quad;
      gates[i] = quads_of(call.buffers.gates, gate, group_y())[at];
      streams[i] = quads_of(call.buffers.streams, stream, group_y())[at];
    }
    UNROLL(i, kTogether) sum += sigmoid(gates[i]) * streams[i] * float(first + i < count);
  }
  quads_of(call.buffers.results, result, group_y())[quad] = sum;
  quads_of(call.buffers.branches, branch, group_y())[quad] = 0;
}

// The three steps of NgramMix, for one stream of one token.
//
// A stream's Z is a gate times the value, and N(Z) a factor times the value and the norm's weight. So neither is ever
// written out: the convolution reads the values again, and the slot holds values and factors.
class NgramMixer {
 public:
  DEVICE explicit NgramMixer(const Call<params::NgramMix>& call)
      : call_(call),
        quads_(call.constants.quads),
        span_(span_of_row(call.buffers.spans, call.buffers.rows, group_y())),
        token_(group_y() - span_.first_row) {}

  DEVICE void agree() const {
    const auto keys = quads_of(call_.buffers.keys, call_.arguments.key, group_y()).from(stream() * quads_);
    Float4 sums = 0;
    for (uint quad = thread_index(); quad < quads_; quad += call_.threads) {
      const Float4 key = keys[quad], query = results()[quad];
      sums += {squares_of(key), squares_of(query), squares_of(values(0)[quad]), dot(key * weights(0)[quad], query)};
    }
    UNROLL(i, 4) sums[i] = workgroup_sum(sums[i], call_.threads) / (4 * quads_);
    const float agreed = sums.w * inverse_sqrt(sums.x + call_.arguments.key_epsilon) *
                         inverse_sqrt(sums.y + call_.arguments.query_epsilon) * sqrt(4.0F * quads_);
    const float sign = float(agreed > 0) - float(agreed < 0);
    const float gate = sigmoid(sign * sqrt(max(abs(agreed), 1e-6F)));
    if (thread_index() == 0)
      agreement(0) = {gate, gate * inverse_sqrt(gate * gate * sums.z + call_.arguments.convolution_epsilon)};
  }

  DEVICE void convolve() const {
    const uint taps = call_.constants.taps;
    for (uint quad = thread_index(); quad < quads_; quad += call_.threads) {
      Float4 sum = 0;
      for (uint tap = 0; tap < taps; ++tap) {
        const uint back = (taps - 1 - tap) * call_.constants.dilation;
        const Float4 weight = weights(tap + 1)[quad];
        if (back <= token_) {
          sum += weight * agreement(back).y * values(back)[quad];
        } else if (back <= span_.position + token_) {
          sum += weight * ring_factor(back) * ring(back)[quad];
        }
      }
      results()[quad] += agreement(0).x * values(0)[quad] + silu(sum);
    }
  }

  DEVICE void remember() const {
    if (token_ + call_.constants.ring_tokens < span_.rows) return;
    if (thread_index() == 0) ring_factor(0) = agreement(0).y;
    const uint step = call_.constants.streams * call_.threads;
    for (uint quad = stream() * call_.threads + thread_index(); quad < quads_; quad += step)
      ring(0)[quad] = values(0)[quad];
  }

 private:
  DEVICE static uint stream() { return group_x(); }

  DEVICE Array<const Float4> weights(uint set) const {
    return constants_of<Float4>(call_.buffers.constants).from((set * call_.constants.streams + stream()) * quads_);
  }
  DEVICE Array<Float4> results() const {
    return quads_of(call_.buffers.results, call_.arguments.result, group_y()).from(stream() * quads_);
  }

  // These are of the token so many places back.
  DEVICE Array<const Float4> values(uint back) const {
    return quads_of(call_.buffers.values, call_.arguments.value, group_y() - back);
  }
  DEVICE Float2& agreement(uint back) const {
    return array_of<Float2>(call_.buffers.agreements)[(group_y() - back) * call_.constants.streams + stream()];
  }
  DEVICE Array<Float4> ring(uint back) const {
    const uint tokens = call_.constants.ring_tokens;
    const uint entry = span_.slot * tokens + (span_.position + token_ - back) % tokens;
    return array_of<Float4>(call_.buffers.ring).from(entry * call_.constants.ring_floats / 4);
  }
  DEVICE float& ring_factor(uint back) const { return ring(back).from(quads_).as<float>()[stream()]; }

  const Call<params::NgramMix>& call_;
  uint quads_;
  params::Span span_;
  uint token_;
};

KERNEL(256) void ngram_mix(Call<params::NgramMix> call) {
  const NgramMixer mixer(call);
  switch (call.constants.step) {
    case params::NgramStep::Agree:
      return mixer.agree();
    case params::NgramStep::Convolve:
      return mixer.convolve();
    case params::NgramStep::Remember:
      return mixer.remember();
  }
}

}  // namespace ridge::hip
