#include "runtime/state_identity.h"

#include <algorithm>

#include "graph/kv_modes.h"
#include "graph/ngrams.h"
#include "model/corrections.h"

namespace ridge {
namespace {

constexpr size_t kTableSample = 1 << 16;

// Every weight counts, since a fine-tune may differ from its base in few of them. Of an n-gram table only the start
// does.
Digest with_weights(Digest identity, const Checkpoint& checkpoint, const Plan& plan) {
  for (const auto& [key, value] : checkpoint.metadata().entries()) identity = identity.then(key).then(describe(value));
  for (const Tensor& tensor : checkpoint.tensors()) {
    const size_t most = is_ngram_table(plan.ops, tensor.data.data()) ? kTableSample : SIZE_MAX;
    identity = identity.then(tensor.name).then(tensor.data.first(std::min(most, tensor.data.size())));
    if (tensor.input_scales) identity = identity.then(std::as_bytes(std::span(*tensor.input_scales)));
  }
  return identity;
}

}  // namespace

// Like the other parts, a layout is left out where it has its default: the first layout of the CPU, or of Vulkan. The
// device's name tells those two apart.
Digest with_layouts(Digest identity, std::span<const std::string> layouts) {
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i] != "cpu 1" && layouts[i] != "vulkan 1")
      identity = identity.then(format_text("back end {} has the layout {}", i, layouts[i]));
  }
  return identity;
}

Digest state_identity(const Checkpoint& checkpoint, Placement& placement, Engine& engine) {
  const auto model_bytes = [&](StatePart part) {
    const DraftStateSize drafting = draft_state_size(placement.backend(), engine.plan(), part);
    return engine.store().program.state_bytes(part) - drafting.head - drafting.block;
  };
  const LoadOptions& options = placement.load_options();
  Digest identity = Digest().then(format_text("{} {} {} {} {}", placement.backend().device().name,
                                              precision_name(options.precision), model_bytes(StatePart::Page),
                                              model_bytes(StatePart::Slot), info(kv_mode_of(placement.plan())).name));
  identity = with_layouts(identity, placement.state_layouts());
  if (placement.cpu_layers() > 0) identity = identity.then(format_text("{} layers on the CPU", placement.cpu_layers()));
  if (const std::optional<uint32_t> rank = options.offload.tail_skip)
    identity = identity.then(format_text("experts dropped from rank {}", *rank));
  if (has_corrected_arithmetic(checkpoint, placement.model().architecture))
    identity = identity.then("corrected arithmetic");
  return with_weights(identity, checkpoint, engine.plan());
}

Digest tower_identity(const PlacedTower& placed, const Checkpoint* file) {
  const Tower& tower = placed.tower;
  // A folder has these settings in a file that no identity covers.
  const Digest identity = Digest()
                              .then(format_text("{} {} {}", precision_name(placed.options.precision),
                                                static_cast<int>(tower.geometry.resampling), tower.geometry.tile_side))
                              .then(std::as_bytes(std::span(tower.inputs.mean)))
                              .then(std::as_bytes(std::span(tower.inputs.deviation)));
  return file != nullptr ? with_weights(identity, *file, tower.plan) : identity;
}

DraftStateFormat draft_state_format(Placement& placement, bool is_saved) {
  const auto bytes = [&](StatePart part) {
    return draft_state_size(placement.backend(), placement.plan(), part).block;
  };
  return {bytes(StatePart::Page), bytes(StatePart::Slot),
          is_saved ? with_weights({}, *placement.drafter(), placement.plan()) : Digest()};
}

}  // namespace ridge
