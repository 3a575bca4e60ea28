#pragma once

// Compares what a variant computes with the reference's results.

#include <memory>
#include <vector>

#include "tune/trial.h"

namespace ridge {

// The rows that a trial's programs must have room for.
inline constexpr uint32_t kLargestCheckedBatch = 150;

// Checks the first op of each of a trial's groups. An error is the RowError of the worst row.
class Check {
 public:
  virtual ~Check() = default;

  // What first_errors runs.
  virtual std::vector<Batch> first_batches() const = 0;

  // Each group's error over batch sizes that are no multiple of a tile. The inputs must have been written.
  virtual std::vector<double> first_errors(Program& program) const = 0;

  // The same at one batch size, for ops whose kernels depend on it. Otherwise, and for a group that does not run, 0.
  virtual std::vector<double> errors_at(Program& program, uint32_t rows) const = 0;

  virtual double tolerance(Precision precision) const = 0;
};

// The trial must outlive it.
std::unique_ptr<Check> make_check(const Trial& trial);

}  // namespace ridge
