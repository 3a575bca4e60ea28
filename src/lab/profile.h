// Times each kernel of a prefill step, a decode step or a drafter's block.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "lab/ceilings.h"
#include "lab/filler.h"
#include "lab/offload_traffic.h"
#include "lab/subject.h"
#include "runtime/placement.h"

namespace ridge {

// One kernel, summed over all the ops that are alike.
struct ProfileRow {
  std::string op;
  std::string shape;  // as op_shape gives it
  std::string variant;
  std::string kernel;
  uint32_t count = 0;
  double seconds = 0;
  // Of the file's weights, and of multiplications and additions. Only an op's slowest kernel has them.
  std::optional<double> gigabytes_per_second;
  std::optional<double> teraops_per_second;
  std::optional<double> share_of_ceiling;  // the higher of the two, over what the device was measured to do
};

struct Profile {
  uint32_t width = 0;
  bool is_block = false;  // of the drafter, and no step of the model
  uint32_t depth = 0;
  double kernel_seconds = 0;
  double step_seconds = 0;       // of the same step, run as usual
  std::vector<ProfileRow> rows;  // slowest first
  // On a GPU, by its own clock, of the step run as usual.
  std::optional<double> device_seconds;
  double copy_seconds = 0;
  double cpu_seconds = 0;  // waits for the host's part in offloaded layers
  std::optional<OffloadTraffic> offload;
  double timestamp_seconds = 0;      // what timing added to each kernel; the rows are without it
  std::vector<KernelTime> timeline;  // of one run
};

// Each row's time is its median over the runs, all of a step of `width` tokens and one output, or of such a block.
std::vector<ProfileRow> sum_kernels(const Plan& plan, uint32_t width, std::span<const std::vector<KernelTime>> runs);

struct ProfileStep {
  uint32_t width = 1;
  uint32_t repetitions = 1;
  bool is_block = false;  // the width is then the drafter's whole block
};

// Profiles one warm step of each width at each depth. A depth above 0 needs room for one snapshot.
std::vector<Profile> profile(Backend& backend, Engine& engine, std::span<const ProfileStep> steps,
                             std::span<const uint32_t> depths, const SamplingSettings& sampling,
                             const ShowProgress& show = {}, std::span<Instruments* const> earlier_gpus = {});

// Every prompt and every generation is profiled at every depth, with a block if the plan has a drafter. A length of 0
// is skipped.
struct ProfileSettings {
  std::vector<uint32_t> prompts{512};     // the batch sizes of prefill steps
  std::vector<uint32_t> generations{16};  // how many decode steps a median is taken of
  std::vector<uint32_t> depths{0};
  uint32_t repetitions = 3;  // of a prefill step
};

// Refuses what does not fit when it is made, and loads the model only in `run`.
class ModelProfiler {
 public:
  ModelProfiler(const Subject& subject, const ProfileSettings& settings);

  std::vector<Profile> run(const SamplingChoices& sampling, const ShowProgress& show);
  const Placement& placement() const { return placement_; }

 private:
  ProfileSettings settings_;
  Placement placement_;
};

}  // namespace ridge
