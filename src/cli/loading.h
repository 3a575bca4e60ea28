#pragma once

// From the options to a model that is ready to run.

#include <memory>
#include <optional>
#include <string>

#include "cli/options.h"
#include "engine/engine.h"
#include "engine/memory_plan.h"
#include "engine/sampler.h"
#include "format/checkpoint.h"
#include "model/model.h"

namespace ridge {

// Downloads it first if need be. For a command that reads no weights, the tensors may be blank.
Checkpoint open_checkpoint(const Options& options);

// Each value comes from its flag, else from `mode`, else from the model's file, else from SamplingSettings.
SamplingSettings sampling_settings(const Options& options, const Model& model, const SamplingDefaults& mode = {});

// What a command may take without -c.
uint32_t longest_context(const Model& model);

// Throws InputError, which starts with `subject`, if the tokens pass -c or, without it, the model's trained context.
void require_room(const Options& options, const Model& model, std::string_view subject, uint64_t tokens);

// A model's place on the device that the options name. Nothing is allocated before `load`, so bad input is refused
// quickly. The flags take precedence over the workload.
class Placement {
 public:
  Placement(const Options& options, const Model& model, Workload workload);

  const Backend& backend() const { return *backend_; }
  Backend& backend() { return *backend_; }
  const Plan& plan() const { return plan_; }  // the model's, in the KV mode that was asked for
  const LoadOptions& load_options() const { return load_options_; }
  const MemoryReport& memory() const { return memory_; }
  uint32_t cpu_layers() const;
  std::string device_name() const;

  // "VRAM: weights 5.3 GiB, KV 4.0 GiB in f16, ..."
  std::string describe_memory() const;

  // Tunes a GPU on first use, which may change `load_options` and `memory`, and says on standard error what goes where.
  // The engine lasts as long as this object.
  Engine& load();

  // After `load`: does what would otherwise slow a GPU's first requests, such as compiling the kernels of every width.
  void warm_up();

  // Says on standard error how the plan and the budget for submissions have held, if the back end can tell.
  void note_usage() const;

 private:
  void fit();
  double offloaded_experts() const;  // as a share
  void apply_tuning();

  const Options& options_;
  const Model& model_;
  Plan plan_;
  Workload workload_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Backend> host_;  // these two only if it has layers
  std::unique_ptr<Backend> joined_;
  LoadOptions load_options_;
  MemoryReport memory_;
  uint64_t host_bytes_ = 0;
  std::optional<Engine> engine_;
};

std::string_view precision_name(Precision precision);

}  // namespace ridge
