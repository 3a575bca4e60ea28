// Measures the speed of prefill and decode.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/sampler.h"
#include "lab/filler.h"
#include "lab/offload_traffic.h"
#include "lab/subject.h"
#include "measure/samples.h"
#include "runtime/placement.h"

namespace ridge {

// Every prompt and every generation is timed at every depth. A length of 0 is skipped.
struct BenchSettings {
  std::vector<uint32_t> prompts{512};
  std::vector<uint32_t> generations{128};
  std::vector<uint32_t> depths{0};
  uint32_t repetitions = 5;
  ShowProgress show;

  uint32_t context() const;
  uint32_t snapshots() const;
};

struct BenchResult {
  std::string test;  // "pp512" or "tg128"
  uint32_t depth = 0;
  Summary tokens_per_second;
  std::optional<double> gigabytes_per_second;  // of a generation
  std::optional<OffloadTraffic> offload;
};

// What a decode step must read: the weights that one token uses, the KV cache up to `position` and the recurrent state.
uint64_t bytes_read_per_token(const Plan& plan, uint32_t position);

// Times the calls that a conversation makes, sampling included, and reports each test when it ends.
void bench(Engine& engine, const BenchSettings& settings, const SamplingSettings& sampling,
           const std::function<void(const BenchResult&)>& report);

// Loads a model with just the context that the tests need.
class ModelBench {
 public:
  ModelBench(const Subject& subject, const BenchSettings& settings);

  void run(const SamplingChoices& sampling, const std::function<void(const BenchResult&)>& report);
  const Placement& placement() const { return placement_; }

 private:
  BenchSettings settings_;
  Placement placement_;
  Engine& engine_;
};

}  // namespace ridge
