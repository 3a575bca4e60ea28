#pragma once

// Runs a plan on a back end and on the reference, side by side, from memory that is full of NaN.

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "graph/backend.h"

namespace ridge::test {

class Random {
 public:
  std::vector<float> normal(size_t count, float deviation = 1, float mean = 0);
  Norm norm(uint32_t width) { return {normal(width, 0.2F, 1), 1e-5F}; }

  // Random bits under scales that keep the weights near 1.
  Matrix matrix(WeightType type, uint32_t rows, uint32_t columns);

 private:
  std::mt19937 engine_{7};  // NOLINT(bugprone-random-generator-seed)
};

class Comparison {
 public:
  // The reference runs `expected`, if given.
  Comparison(Backend& backend, const Plan& plan, const LoadOptions& options, const Plan* expected = nullptr);

  void write(Slice slice, const std::vector<float>& values);
  void run(const Batch& batch);

  // No value may be further from the reference's than `tolerance` times the root mean square of its row.
  void expect_close(Slice slice, uint32_t rows, double tolerance);

  Program& tested() { return *tested_; }
  Program& reference() { return *reference_; }

 private:
  std::unique_ptr<Backend> reference_backend_;
  std::unique_ptr<Program> reference_;
  std::unique_ptr<Program> tested_;
};

// Operands of 11 bits are off by 0.0003 of a typical result, and those of 8 bits by 0.015; these allow for the tails.
inline constexpr double kExactTolerance = 0.004;
inline constexpr double kFastTolerance = 0.09;
// The best 16 even levels for a normal distribution are off by so much of its deviation. The tails get the same room.
inline constexpr double kInt4Error = 0.1074;
inline constexpr double kInt4Tolerance = 6 * kInt4Error;

inline double tolerance_of(const VariantInfo& variant) {
  if (variant.precision == Precision::Int4) return kInt4Tolerance;
  return variant.precision == Precision::Exact ? kExactTolerance : kFastTolerance;
}

// From --share=N, which makes the tests quicker by sharing out the variants between them. Each N gives another share.
inline std::optional<size_t> requested_share;

// All of an op's variants, or of each kernel's, such as all "int8_...", the one whose turn it is. A software driver
// compiles slowly, so there the tests that have a `turn` always take turns.
std::vector<VariantInfo> variants_to_test(const Backend& backend, const Op& op, std::optional<size_t> turn = {});

// One span for each size, each in a slot of its own, at position 0.
Batch batch_of(const std::vector<uint32_t>& span_rows);

// "cpu", "hip", "vulkan" or "vulkan_16x16", which has the matrix shapes of GPUs even on a software driver.
std::unique_ptr<Backend> open_backend(const std::string& name);

// Those names, and "hip" if it has a device.
std::vector<std::string> and_hip(std::vector<std::string> names);

}  // namespace ridge::test
