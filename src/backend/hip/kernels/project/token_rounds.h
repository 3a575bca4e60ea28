#pragma once

// Reads a token's inputs for rounding: weighted, rotated, and without their outliers. In each round, eight lanes take
// 256 values, and a lane every eighth quad of those.

#include "backend/gpu/kernels/common/shader_type.h"
#include "backend/gpu/params/project.h"
#include "backend/hip/kernels/common/reduce.h"
#include "backend/hip/kernels/common/rotation.h"
#include "backend/hip/kernels/project/operand.h"

namespace ridge::hip {

enum class Rotation {
  None,
  First,  // signs and a Hadamard transform
  Whole,  // then the second signs of the rotated types
};

DEVICE Rotation whole_rotation(const Call<params::Quantise>& call) {
  return call.constants.inputs.prerotated ? Rotation::Whole : Rotation::None;
}

class TokenRounds {
 public:
  const Call<params::Quantise>& call;
  const uint index;

  DEVICE TokenRounds(const Call<params::Quantise>& quantise, Rotation rotation)
      : call(quantise),
        index(group_y() * call.groups_x + group_x()),
        sources_(constants_of<Float4>(call.buffers.sources).from(row_start(call.arguments.source, index) / 4)),
        rounds_(ceil_div(call.constants.columns, call.threads * 32)),
        rotation_(rotation) {}

  DEVICE uint rounds() const { return rounds_; }
  DEVICE uint first_quad(uint round) const {
    return (round * call.threads + thread_index()) / 8 * 64 + thread_index() % 8;
  }

  // Returns the sum of the inputs' squares, if there is a norm.
  DEVICE float read(uint round, Float4 (&values)[8]) const {
    load(sources_, round, values);
    float squares = 0;
    if (call.constants.inputs.norm)
      UNROLL(i, 8) squares = dot(values[i], values[i], squares);
    if (limit_ > 0)
      UNROLL(i, 32) values[i / 4][i % 4] = abs(values[i / 4][i % 4]) > limit_ ? 0 : values[i / 4][i % 4];
    if (call.constants.inputs.weighted) {
      Float4 weights[8];
      load(constants_of<Float4>(call.buffers.norm_weights), round, weights);
      UNROLL(i, 8) values[i] *= weights[i];
    }
    if (rotation_ == Rotation::None) return squares;
    const uint lane = fresh_lane() % 8;
    apply_signs(values, kFirstSigns, lane, true);
    if (rotation_ == Rotation::Whole || call.constants.columns % kUnitWeights == 0) {
      hadamard(values, lane, kUnitWeights, true);
    } else {
      hadamard(values, lane, rotation_run(call.constants.columns), true);
    }
    if (rotation_ == Rotation::Whole) apply_signs(values, kSecondSigns, lane, true);
    return squares;
  }

  // Every thread calls this, with its sum of squares.
  DEVICE void store_scale(float scale, float squares) const {
    if (call.constants.inputs.norm)
      scale *= inverse_sqrt(workgroup_sum(squares, call.threads) / call.constants.columns + call.arguments.epsilon);
    if (thread_index() == 0)
      array_of<float>(call.buffers.scales)[index] = rotation_ == Rotation::Whole ? scale / 16 : scale;
  }

  // Lists the outliers in the order of their columns. Later reads give zeros in their place.
  DEVICE void take_outliers() {
    SHARED params::Outlier found[params::kMostOutliers];
    SHARED uint count;
    if (thread_index() == 0) count = 0;
    float squares = 0;
    float peak = 0;
    for (uint round = 0; round < rounds_; ++round) {
      Float4 values[8];
      load(sources_, round, values);
      UNROLL(i, 8) {
        squares = dot(values[i], values[i], squares);
        peak = max(peak, largest(abs(values[i])));
      }
    }
    const float limit = max(sqrt(workgroup_sum(squares, call.threads) / params::kMostOutliers), 1e-15F);
    for (uint i = 0; peak > limit && i < rounds_ * 32; ++i) {
      const uint column = (first_quad(i / 32) + i % 32 / 4 * 8) * 4 + i % 4;
      const float value = column < call.constants.columns ? sources_.as<const float>()[column] : 0;
      if (abs(value) > limit)
        found[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % params::kMostOutliers] = {column, value};
    }
    barrier();
    const uint listed = min(uniform(count), params::kMostOutliers);
    if (listed > 0) limit_ = limit;
    uint place = thread_index();
    params::Outlier own{params::kNoColumn, 0};
    if (place < listed) {
      own = found[place];
      place = 0;
      for (uint i = 0; i < listed; ++i) place += found[i].column < own.column;
    }
    if (place < params::kMostOutliers)
      array_of<params::Outlier>(call.buffers.outliers)[index * params::kMostOutliers + place] = own;
  }

 private:
  // With zeros past the row's end.
  DEVICE void load(Array<const Float4> row, uint round, Float4 (&values)[8]) const {
    const uint first = first_quad(opaque(round));
    const uint quads = call.constants.columns / 4;
    if ((round * call.threads + (wave_index() + 1) * kLanes) * 8 <= quads) {
      UNROLL(i, 8) values[i] = (&row[first])[i * 8];
      return;
    }
    UNROLL(i, 8) values[i] = row[min(first + i * 8, quads - 1)];
    UNROLL(i, 8) values[i] = first + i * 8 < quads ? values[i] : 0;
  }

  Array<const Float4> sources_;
  uint rounds_;
  Rotation rotation_;
  float limit_ = 0;  // above which inputs are outliers, if there are any
};

}  // namespace ridge::hip
