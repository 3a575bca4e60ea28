#pragma once

// A model on its devices: its memory plan, its back ends and, once it is loaded, its engine.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/memory_plan.h"
#include "runtime/device_group.h"
#include "runtime/drafting.h"
#include "runtime/fitting.h"
#include "runtime/observer.h"
#include "runtime/settings.h"
#include "runtime/tower_fitting.h"

namespace ridge {

struct Tuning;
struct TuningTask;

// Nothing is allocated before `load`, so bad input is refused quickly. The settings take precedence over the workload.
// It keeps no reference to its arguments.
class Placement {
 public:
  // For plain decoding.
  Placement(const Model& model, const LoadSettings& settings, Workload workload, Observer observer);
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

  // Those that have a part of the model, in the order of the layers, and each one's part.
  const DeviceGroup& devices() const { return devices_; }
  const std::vector<DevicePlan>& device_plans() const { return fit_.devices; }
  // These are the last device's, which has the heads and the tower. All have the same capacity and precision.
  const Backend& backend() const { return *devices_.back().backend; }
  Backend& backend() { return *devices_.back().backend; }
  const LoadOptions& load_options() const { return fit_.options; }

  const MemoryReport& memory() const { return fit_.memory; }  // of all devices
  uint32_t cpu_layers() const { return fit_.cpu_layers; }
  bool offloads_experts() const { return fit_.offloaded_experts > 0; }
  std::string device_name() const;
  // DeviceInfo::state_layout of the GPUs, each once, and then of the CPU if it has layers beside them.
  std::vector<std::string> state_layouts() const;

  // A line for each device: "VRAM: weights 5.3 GiB, KV 4.0 GiB in f16, ..."
  std::vector<std::string> describe_memory() const;

  // For the whole plan, so that the layers can be divided anew afterwards.
  Tuning tune(size_t device, TuningTask task) const;

  // Tunes a GPU on first use, which may change `devices`, `backend`, `load_options`, `memory` and `tower`. The engine
  // lasts as long as this object.
  Engine& load();

  // After `load`: nothing unless some experts lie outside the device.
  std::optional<OffloadReport> offload() const { return engine_->offload(); }

  // After `load`: does what would otherwise slow a GPU's first requests, such as compiling the kernels for every batch
  // size.
  void warm_up();

 private:
  Placement(const Plan& plan, const LoadSettings& settings, Workload workload, Observer observer);
  void open(std::span<const NamedDevice> named);
  void place_on_enough_cards(const Plan& plan, const std::function<void()>& place_all);
  void settle_precision(const Plan& plan);
  std::optional<Message> shortfall() const;
  std::optional<DeviceChoice> spare_card() const;
  bool drop_unused_devices();
  void place_drafting(const Model& model, std::span<const DraftingModel> ways, const DraftSettings& drafts);
  void place(Model model, uint32_t verified_rows);
  void add_tower(const Workload& workload);
  void apply_tuning();
  void compile_ahead(size_t device);

  LoadSettings settings_;
  Observer observer_;
  DeviceGroup devices_;
  std::unique_ptr<Backend> host_;  // only if the CPU has layers
  std::vector<Message> notes_;     // on the latest attempt to place the model
  Model model_;
  std::shared_ptr<const Checkpoint> drafter_;
  Workload workload_;
  Fit fit_;
  std::optional<TowerWish> tower_wish_;
  std::optional<PlacedTower> tower_;
  Message tower_obstacle_;
  std::optional<Engine> engine_;
};

}  // namespace ridge
