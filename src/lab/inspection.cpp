#include "lab/inspection.h"

#include "graph/kv_modes.h"
#include "runtime/embedder.h"

namespace ridge {

Inspection inspect(const Subject& subject, const DraftSettings& drafts, const TowerSettings& towers) {
  const Checkpoint& checkpoint = subject.checkpoint;
  const Model& model = subject.model;
  const Workload workload{.context = {default_context(model.trained_context)}};
  std::optional<OpenedTower> opened = open_tower(checkpoint, model, towers, subject.observer.note);
  const auto wish = opened ? std::optional(TowerWish{opened->tower, opened->is_required}) : std::nullopt;
  const std::unique_ptr<Placement> placed =
      model.kind == ModelKind::Chat
          ? std::make_unique<Placement>(checkpoint, model, subject.load, drafts, workload, subject.observer, wish)
          : place_vector_model(model, subject.load, subject.observer);
  const Placement& placement = *placed;
  Inspection found{.checkpoint = checkpoint,
                   .model = model,
                   .sampling = sampling_settings(model, {}),
                   .device = placement.device_name(),
                   .load_options = placement.load_options(),
                   .kv_mode = kv_mode_of(placement.plan()),
                   .state = placement.plan().state(),
                   .cpu_layers = placement.cpu_layers(),
                   .memory = placement.memory()};
  for (std::string& text : placement.describe_memory()) {
    const size_t i = found.parts.size();
    const DevicePlan& part = placement.device_plans()[i];
    const uint32_t layers = part.stage.plan.layers.size();
    found.parts.push_back({placement.devices()[i].backend->device().name, layers, part.memory, std::move(text)});
  }
  placement.note_tower();
  if (placement.tower()) {
    found.tower = std::move(opened);
    found.tower->tower = placement.tower()->tower;
  }
  for (const Tensor& tensor : checkpoint.tensors()) {
    ++found.types[tensor.type_name].tensors;
    found.types[tensor.type_name].bytes += tensor.data.size();
  }
  for (const Op& op : placement.plan().ops) {
    for (const VariantInfo& variant : placement.backend().variants(op)) {
      found.variants[std::string(op_name(op))].insert(variant.name);
    }
  }
  return found;
}

}  // namespace ridge
