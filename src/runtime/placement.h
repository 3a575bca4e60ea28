#pragma once

// A model on a device: its memory plan, its back ends and, once it is loaded, its engine.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/memory_plan.h"
#include "runtime/devices.h"
#include "runtime/fitting.h"
#include "runtime/observer.h"
#include "runtime/settings.h"
#include "runtime/tower_fitting.h"

namespace ridge {

// Nothing is allocated before `load`, so bad input is refused quickly. The settings take precedence over the workload.
// It keeps no reference to its arguments.
class Placement {
 public:
  // For plain decoding.
  Placement(Model model, const LoadSettings& settings, Workload workload, Observer observer);
  // With room to verify drafts, and with the MTP head, the block drafter and the vision tower if there are any. `model`
  // must be the checkpoint's.
  Placement(const Checkpoint& checkpoint, const Model& model, const LoadSettings& settings, const DraftSettings& drafts,
            Workload workload, Observer observer, std::optional<TowerWish> tower = std::nullopt);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;

  // Its plan is in the KV mode that was asked for, and has those of them that were taken.
  const Model& model() const { return model_; }
  const Plan& plan() const { return model_.plan; }
  const Checkpoint* drafter() const { return drafter_.get(); }  // of the plan's block drafter
  const std::optional<PlacedTower>& tower() const { return tower_; }
  // Says so if the tower is left out, or takes fewer tokens than it could.
  void note_tower() const;
  const ChosenDevice& device() const { return device_; }
  const Backend& backend() const { return *backend_; }
  Backend& backend() { return *backend_; }
  const LoadOptions& load_options() const { return fit_.options; }
  const MemoryReport& memory() const { return fit_.memory; }
  uint32_t cpu_layers() const { return fit_.cpu_layers; }
  bool offloads_experts() const { return fit_.offloaded_experts > 0; }
  std::string device_name() const;
  // DeviceInfo::state_layout of each back end that has layers, the device's first.
  std::vector<std::string> state_layouts() const;

  // "VRAM: weights 5.3 GiB, KV 4.0 GiB in f16, ..."
  std::string describe_memory() const;

  // Tunes a GPU on first use, which may change `backend`, `load_options`, `memory` and `tower`. The engine lasts as
  // long as this object.
  Engine& load();

  // After `load`: nothing unless some experts lie outside the device.
  std::optional<OffloadReport> offload() const { return engine_->offload(); }

  // After `load`: does what would otherwise slow a GPU's first requests, such as compiling the kernels for every batch
  // size.
  void warm_up();

 private:
  Placement(const LoadSettings& settings, Workload workload, Observer observer);
  void place(Model model, uint32_t verified_rows);
  void add_tower(const Workload& workload);
  void apply_tuning();

  LoadSettings settings_;
  Observer observer_;
  ChosenDevice device_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Backend> host_;  // these two only if the CPU has layers
  std::unique_ptr<Backend> joined_;
  Model model_;
  std::shared_ptr<const Checkpoint> drafter_;
  Workload workload_;
  Fit fit_;
  std::optional<TowerWish> tower_wish_;
  std::optional<PlacedTower> tower_;
  Message tower_obstacle_;
  std::optional<Engine> engine_;
};

std::string_view precision_name(Precision precision);

}  // namespace ridge
