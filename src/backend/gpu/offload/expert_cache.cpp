#include "backend/gpu/offload/expert_cache.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/mapped_file.h"
#include "base/resources.h"
#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

constexpr size_t kMostTradesOfAStep = 8;

std::vector<const Mixture*> ops_of(const ExpertStore& store) {
  std::vector<const Mixture*> ops(store.layers().size());
  std::ranges::transform(store.layers(), ops.begin(), &ExpertLayer::op);
  return ops;
}

template <class Work>
double median_seconds(Work work) {
  std::array<double, 7> seconds{};
  for (uint32_t run = 0; run < seconds.size(); ++run) {
    const auto start = std::chrono::steady_clock::now();
    work(run);
    seconds.at(run) = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

ExpertCache::ExpertCache(Executor& executor, const ExpertStore& store, const Buffers& buffers,
                         const LoadOptions& options)
    : device_(executor.device()),
      store_(store),
      buffers_(buffers),
      cpu_(executor.host_experts()),
      precision_(options.precision),
      shares_ram_(device_.info().kind == DeviceKind::IntegratedGpu),
      pinnable_(std::min(device_.heaps().room_for_host_buffers(), options.offload.pinned_bytes)),
      usage_(ops_of(store), options.offload.usage_folder),
      cached_(store.layers().size()),
      copies_(store.layers().size()),
      staging_(device_, StagingSize::of(OffloadedBytes::of(store), pinnable_)),
      write_back_(executor),
      spare_expert_(OffloadedBytes::of(store).largest) {
  Copier copier(device_.copy_queue());
  const HostBudget budget = plan_host_memory(options.offload);
  const uint64_t staging = staging_.size().bytes();
  report_ = {
      .cache_bytes = store.bytes(), .host_bytes = staging, .pinned_bytes = staging, .reads_file = budget.reads_file()};
  for (size_t layer = 0; layer < store.layers().size(); ++layer) {
    const ExpertLayer& each = store.layers()[layer];
    report_.experts += each.op->routed();
    report_.cached += each.slots;
    if (each.whole()) continue;
    release_file_pages();
    fill(layer, budget, copier);
  }
  measure_costs(std::ranges::find_if_not(store.layers(), &ExpertLayer::whole) - store.layers().begin(), copier);
  release_file_pages();
}

LayerState ExpertCache::state(size_t layer) const {
  return {cached_[layer], copies_[layer]->shelf(), copies_[layer]->pinned_slots(), usage_.scores(layer), !shares_ram_};
}

Supply ExpertCache::supply(size_t layer) {
  const ExpertLayer& each = store_.layers()[layer];
  return {*copies_[layer], staging_, each.layout, *buffers_[each.buffer], *buffers_[store_.stream(layer)]};
}

void ExpertCache::admit(size_t layer, std::span<const Upload> uploads) {
  for (const auto& [expert, slot] : uploads) {
    if (slot) cached_[layer].put(expert, *slot);
  }
}

void ExpertCache::compute(size_t layer, std::span<ExpertJob> jobs, const Demand& demand, const float* inputs,
                          float* sums) {
  const Mixture& op = *store_.layers()[layer].op;
  for (ExpertJob& job : jobs) {
    job.packed = copies_[layer]->fetch(job.expert, demand, state(layer));
    if (job.packed != nullptr) continue;
    copies_[layer]->stage({&job.expert, 1}, spare_expert_.data());
    job.packed = spare_expert_.data();
    cpu_.run(op, {&job, 1}, precision_, inputs, sums);
    job.tokens.clear();
  }
  cpu_.run(op, jobs, precision_, inputs, sums);
}

void ExpertCache::trade_copies() {
  struct Traded {
    size_t layer;
    Trade experts;
    CopyRegion region;
  };
  std::vector<Traded> trades;
  uint64_t used = 0;
  for (size_t i = 0; i < cached_.size() && trades.size() < kMostTradesOfAStep; ++i, ++next_to_trade_) {
    const size_t layer = next_to_trade_ % cached_.size();
    const std::optional<Trade> trade = copies_[layer] ? plan_trade(state(layer)) : std::nullopt;
    if (!trade) continue;
    const ExpertLayout& layout = store_.layers()[layer].layout;
    if (used + layout.routed_bytes() > staging_.size().piece_bytes) break;
    const uint64_t offset = layout.slot_offset(cached_[layer].slot(trade->idle).value());
    trades.push_back({layer, *trade, {offset, used, layout.routed_bytes()}});
    used += layout.routed_bytes();
  }
  if (trades.empty()) return;

  const Buffer& piece = *staging_.take().buffer;
  Recording& recording = write_back_.begin();
  for (const Traded& each : trades) recording.copy(supply(each.layer).cache, piece, {&each.region, 1});
  write_back_.run();
  for (const auto& [layer, experts, region] : trades)
    copies_[layer]->replace(experts.busy, experts.idle, &piece.mapped<std::byte>()[region.to]);
}

// An integrated GPU's cache is RAM too, and what it may pin went to that cache.
HostBudget ExpertCache::plan_host_memory(const OffloadOptions& options) const {
  const auto beside_staging = [&](uint64_t bytes) { return bytes - std::min(bytes, staging_.size().bytes()); };
  const OffloadedBytes experts = OffloadedBytes::of(store_);
  const uint64_t free = shares_ram_ ? spare_memory() : available_memory() / 8 * 7;
  const uint64_t room = std::min(free, beside_staging(options.host_bytes));
  if (shares_ram_) return HostBudget::of(experts, std::min(room, experts.uncached), 0);
  // Where the file is read, the slots change hands, which pinned ones cannot.
  return HostBudget::of(experts, room, room < experts.uncached ? 0 : beside_staging(pinnable_));
}

void ExpertCache::fill(size_t layer, const HostBudget& budget, Copier& copier) {
  const ExpertLayer& each = store_.layers()[layer];
  std::vector<uint32_t> experts = usage_.ranking(layer);
  std::vector<Upload> uploads(each.slots);
  for (uint32_t slot = 0; slot < each.slots; ++slot) uploads[slot] = {experts[slot], slot};
  cached_[layer] = Shelf(each.op->routed(), {experts.begin(), experts.begin() + each.slots});

  // The uncached from the busiest down, then the cached in the order in which they would leave.
  std::reverse(experts.begin(), experts.begin() + each.slots);
  std::rotate(experts.begin(), experts.begin() + each.slots, experts.end());
  copies_[layer] = std::make_unique<HostCopies>(device_, cpu_.threads(), each, experts, budget);
  report_.host_bytes += copies_[layer]->bytes();
  report_.pinned_bytes += copies_[layer]->pinned_bytes();
  Delivery delivery(supply(layer), copier, {});
  delivery.add(std::move(uploads));
  delivery.finish();
}

// Each run takes other experts, so that none is in a cache of the CPU's.
void ExpertCache::measure_costs(size_t layer, Copier& copier) {
  constexpr uint32_t kTokens = 25;
  const ExpertLayer& each = store_.layers()[layer];
  const Mixture& op = *each.op;
  const uint64_t bytes = each.layout.routed_bytes();
  const Buffer& stream = supply(layer).stream;
  const Buffer& staging = *staging_.take().buffer;
  copier.drain();

  const std::vector<uint32_t>& in_ram = copies_[layer]->shelf().held();
  uint32_t next = 0;
  const auto next_expert = [&] { return in_ram.empty() ? next++ % op.routed() : in_ram[next++ % in_ram.size()]; };
  std::vector<uint32_t> together(std::min<uint64_t>(cpu_.threads().size(), staging.bytes() / bytes));
  costs_.stage = median_seconds([&](uint32_t /*run*/) {
                   std::ranges::generate(together, next_expert);
                   copies_[layer]->stage(together, staging.mapped<std::byte>().data());
                 }) /
                 together.size();
  costs_.stage_from_file = costs_.fetch = median_seconds([&](uint32_t run) {
    cpu_.threads().for_each(cpu_.threads().size(), [&](size_t part, unsigned /*thread*/) {
      each.layout.pack(run % op.routed(), spare_expert_.data(), part, cpu_.threads().size());
    });
  });
  const BufferCopy copy{&staging, &stream, {0, 0, std::min(staging.bytes(), stream.bytes())}};
  report_.link_bytes_per_second =
      copy.region.bytes / median_seconds([&](uint32_t /*run*/) { spin_until(copier.copy({&copy, 1}, {}).back()); });
  costs_.copy = bytes / report_.link_bytes_per_second;

  const Demand demand{std::vector<uint32_t>(op.routed(), 1)};
  const std::vector<float> inputs(op.input.width, 1);
  std::vector<float> sums(op.output.width);
  const auto cpu_seconds = [&](uint32_t tokens) {
    std::array<ExpertJob, 3> jobs;
    return median_seconds([&](uint32_t /*run*/) {
             for (ExpertJob& job : jobs)
               job = {.expert = next_expert(), .tokens = std::vector<ExpertJob::Token>(tokens)};
             compute(layer, jobs, demand, inputs.data(), sums.data());
           }) /
           jobs.size();
  };
  // Learning multiplies the costs, so none may be 0.
  const double alone = cpu_seconds(1);
  costs_.cpu = in_ram.empty() ? std::max(alone - costs_.fetch, alone / kTokens) : alone;
  costs_.cpu_per_token = std::max(cpu_seconds(kTokens) - alone, alone / kTokens) / (kTokens - 1);
}

}  // namespace ridge::gpu
