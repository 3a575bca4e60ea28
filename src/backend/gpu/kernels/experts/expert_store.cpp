#include "backend/gpu/kernels/experts/expert_store.h"

#include <algorithm>
#include <utility>

namespace ridge::gpu {
namespace {

constexpr uint32_t kAllSlots = UINT32_MAX;
constexpr uint32_t kMostCpuTokens = 32;  // of an expert, on average

Fill fill_experts(const ExpertLayout& layout, uint64_t offset, uint32_t first, uint32_t count, uint64_t bytes) {
  return {offset, count, bytes, [layout, first](uint32_t i, std::byte* target) { layout.pack(first + i, target); }};
}

}  // namespace

ExpertStore::ExpertStore(Resources& resources, const Features& features, const Plan& plan, const LoadOptions& options)
    : resources_(resources),
      buffer_bytes_(features.buffer_bytes),
      rows_(options.capacity.rows),
      most_host_rows_(rows_),
      cpu_layers_(options.offload.cpu_layers) {
  for (const Op& op : plan.ops) {
    const auto* mixture = std::get_if<Mixture>(&op);
    if (mixture == nullptr) continue;
    layers_.push_back({mixture, ExpertLayout(*mixture), resources.add({})});
    most_host_rows_ = std::min(most_host_rows_, kMostCpuTokens * mixture->routed() / mixture->chosen);
  }
  if (layers_.empty()) return;
  if (rows_ > most_host_rows_) stream_count_ = streams_.size();
  arrivals = resources.add_constants(std::vector<float>(std::max(rows_, options.capacity.outputs)));
  for (BufferId* id : {&places_.front(), &places_.back(), &arrived_places, &host_routes, &host_rows, &host_sums,
                       &streams_.front(), &streams_.back()})
    *id = resources.add({});

  set_slots(kAllSlots);
  const uint64_t whole_bytes = bytes();
  set_slots(0);
  if (whole_bytes <= bytes()) set_slots(kAllSlots);
  request_buffers();
}

void ExpertStore::spend(uint64_t& spare) {
  if (!offloads() || cpu_layers_) return;
  const uint64_t budget = bytes() + spare;
  uint32_t slots = 0;
  for (const ExpertLayer& layer : layers_) slots = std::max(slots, layer.op->routed());
  for (set_slots(slots); slots > 0 && bytes() > budget;) set_slots(--slots);
  spare = budget - std::min(budget, bytes());
  request_buffers();
}

void ExpertStore::await_routes_at_any_width() {
  if (std::exchange(most_host_rows_, rows_) != rows_) request_buffers();
}

size_t ExpertStore::index_of(const Mixture& op) const {
  return std::ranges::find(layers_, &op, &ExpertLayer::op) - layers_.begin();
}

bool ExpertStore::offloads() const { return !std::ranges::all_of(layers_, &ExpertLayer::whole); }

uint64_t ExpertStore::bytes() const {
  uint64_t total = stream_count_ * stream_bytes();
  for (const ExpertLayer& layer : layers_) total += layer.slots * layer.layout.routed_bytes();
  return total;
}

void ExpertStore::set_slots(uint32_t slots) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    ExpertLayer& layer = layers_[i];
    const uint64_t room = buffer_bytes_ - std::min(buffer_bytes_, layer.layout.slot_offset(0));
    const uint32_t wanted = !cpu_layers_ ? slots : i < *cpu_layers_ ? 0 : kAllSlots;
    layer.slots = std::min<uint64_t>({wanted, layer.op->routed(), room / layer.layout.routed_bytes()});
  }
}

uint64_t ExpertStore::stream_bytes() const {
  uint64_t most = 0;
  for (const ExpertLayer& layer : layers_) {
    const uint64_t passing = std::min<uint64_t>(layer.op->routed() - layer.slots, uint64_t{rows_} * layer.op->chosen);
    most = std::max(most, passing * layer.layout.routed_bytes());
  }
  return most;
}

void ExpertStore::request_buffers() {
  uint64_t experts = 0;
  uint64_t routes = 0;
  uint64_t values = 0;
  for (const ExpertLayer& layer : layers_) {
    const Mixture& op = *layer.op;
    const ExpertLayout& layout = layer.layout;
    resources_.replace(
        layer.buffer,
        {Content::Weights,
         layout.slot_offset(layer.slots),
         {fill_experts(layout, 0, op.routed(), op.shared, layout.shared_bytes()),
          fill_experts(layout, layout.slot_offset(0), 0, layer.whole() ? layer.slots : 0, layout.routed_bytes())}});
    if (layer.whole()) continue;
    experts = std::max<uint64_t>(experts, op.experts.size());
    routes = std::max(routes, uint64_t{rows_} * op.routes());
    values = std::max(values, uint64_t{most_host_rows_} * op.input.width);
  }
  for (uint32_t i = 0; i < stream_count_; ++i) resources_.replace(streams_.at(i), {.bytes = stream_bytes()});
  for (const BufferId id : {places_.front(), places_.back(), arrived_places})
    resources_.replace(id, {.bytes = experts * sizeof(uint32_t), .placement = Placement::Mapped});
  resources_.replace(host_routes, {.bytes = routes * sizeof(params::Route), .placement = Placement::Host});
  resources_.replace(host_rows, {.bytes = values * sizeof(float), .placement = Placement::Host});
  resources_.replace(host_sums, {.bytes = (kFirstHostSum + values) * sizeof(float), .placement = Placement::Mapped});
}

}  // namespace ridge::gpu
