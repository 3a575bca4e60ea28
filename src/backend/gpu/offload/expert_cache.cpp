#include "backend/gpu/offload/expert_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/resources.h"
#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

std::vector<const Mixture*> ops_of(const ExpertStore& store) {
  std::vector<const Mixture*> ops(store.layers().size());
  std::ranges::transform(store.layers(), ops.begin(), &ExpertLayer::op);
  return ops;
}

// A layer's misses, or in tight memory as many as fit; then a prompt's copies go in more pieces.
uint64_t staging_bytes(const ExpertStore& store, uint64_t stream_bytes, uint64_t room) {
  uint64_t bytes = room / 4;
  for (const ExpertLayer& layer : store.layers()) bytes = std::max(bytes, layer.layout.routed_bytes());
  return std::min(bytes, stream_bytes);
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
    : executor_(executor),
      store_(store),
      buffers_(buffers),
      cpu_(executor.host_experts()),
      precision_(options.precision),
      shares_ram_(executor.device().info().kind == DeviceKind::IntegratedGpu),
      usage_(ops_of(store), options.offload.usage_folder),
      cached_(store.layers().size()),
      copies_(store.layers().size()) {
  Device& device = executor.device();
  Copier copier(device.copy_queue());
  const uint64_t room = device.heaps().room_for_host_buffers();
  const uint64_t each_staging = staging_bytes(store, buffers[store.stream(0)]->bytes(), room);
  const HostBudget budget = plan_host_memory(options.offload, room, staging_.size() * each_staging);
  report_ = {.cache_bytes = store.bytes(), .reads_file = budget.reads_file};
  for (Staging& staging : staging_) {
    staging.buffer = device.allocate(each_staging, Placement::Host);
    report_.pinned_bytes += staging.buffer->bytes();
  }
  report_.host_bytes = report_.pinned_bytes;
  for (size_t layer = 0; layer < store.layers().size(); ++layer) {
    const ExpertLayer& each = store.layers()[layer];
    report_.experts += each.op->routed();
    report_.cached += each.slots;
    if (!each.whole()) fill(layer, budget, copier);
  }
  measure_costs(std::ranges::find_if_not(store.layers(), &ExpertLayer::whole) - store.layers().begin(), copier);
  report_.copied_bytes = 0;
}

LayerState ExpertCache::state(size_t layer) const {
  return {cached_[layer], copies_[layer]->pinned(), copies_[layer]->packed_for_cpu(), usage_.scores(layer),
          !shares_ram_};
}

Ticket ExpertCache::upload(size_t layer, std::span<const MissPlan::Upload> uploads, Copier& copier, Ticket after) {
  const ExpertLayer& each = store_.layers()[layer];
  const uint64_t bytes = each.layout.routed_bytes();
  std::vector<BufferCopy> ready;
  std::vector<uint32_t> unpinned;
  std::vector<BufferCopy> awaited;  // of those
  uint64_t streamed = 0;
  for (const auto& [expert, slot] : uploads) {
    const Buffer& target = *buffers_[slot ? each.buffer : store_.stream(layer)];
    const uint64_t offset = slot ? each.layout.slot_offset(*slot) : bytes * streamed++;
    if (slot) cached_[layer].put(expert, *slot);
    if (const std::optional<BufferCopy> copy = copies_[layer]->copy(expert, target, offset)) {
      ready.push_back(*copy);
    } else {
      unpinned.push_back(expert);
      awaited.push_back({nullptr, &target, {0, offset, bytes}});
    }
  }
  report_.copied_bytes += uploads.size() * bytes;
  Ticket done = ready.empty() ? Ticket() : copier.copy(ready, after);

  // In pieces, so that PCIe is busy while the threads pack.
  Staging* staging = nullptr;
  uint64_t used = 0;
  for (size_t first = 0, count = 0; first < unpinned.size(); first += count) {
    if (staging == nullptr || used + bytes > staging->buffer->bytes()) {
      staging = &staging_.at(next_staging_++ % staging_.size());
      spin_until(staging->read);
      used = 0;
    }
    count = std::min<size_t>(
        {unpinned.size() - first, size_t{2} * cpu_.threads().size(), (staging->buffer->bytes() - used) / bytes});
    copies_[layer]->stage(std::span(unpinned).subspan(first, count), &staging->buffer->mapped<std::byte>()[used]);
    const std::span piece = std::span(awaited).subspan(first, count);
    for (BufferCopy& copy : piece) {
      copy.from = staging->buffer.get();
      copy.region.from = std::exchange(used, used + bytes);
    }
    done = staging->read = copier.copy(piece, after);
  }
  return done;
}

void ExpertCache::compute(size_t layer, std::vector<ExpertJob> jobs, const Demand& demand, const float* inputs,
                          float* sums) {
  const Mixture& op = *store_.layers()[layer].op;
  for (ExpertJob& job : jobs) {
    job.packed = copies_[layer]->for_cpu(job.expert, demand, state(layer));
    if (job.packed != nullptr) continue;
    cpu_.pack(op.experts[job.expert], spare_expert_.data(), cpu_.threads());
    job.packed = spare_expert_.data();
    cpu_.run(op, {&job, 1}, precision_, inputs, sums);
    job.tokens.clear();
  }
  cpu_.run(op, jobs, precision_, inputs, sums);
}

HostBudget ExpertCache::plan_host_memory(const OffloadOptions& options, double pinnable, double staging) const {
  double all = 0;
  double uncached = 0;
  for (const ExpertLayer& layer : store_.layers()) {
    if (layer.whole()) continue;
    all += 1.0 * layer.op->routed() * layer.layout.routed_bytes();
    uncached += 1.0 * (layer.op->routed() - layer.slots) * layer.layout.routed_bytes();
  }
  if (shares_ram_)
    return one_host_copy(all, uncached / all, std::min<double>(spare_memory(), options.host_bytes) - staging);
  return share_host_memory(all, uncached / all,
                           std::min<double>(0.875 * available_memory(), options.host_bytes) - staging,
                           std::min<double>(pinnable, options.pinned_bytes) - staging);
}

void ExpertCache::fill(size_t layer, const HostBudget& budget, Copier& copier) {
  const ExpertLayer& each = store_.layers()[layer];
  std::vector<uint32_t> experts = usage_.ranking(layer);
  std::vector<MissPlan::Upload> uploads(each.slots);
  for (uint32_t slot = 0; slot < each.slots; ++slot) uploads[slot] = {experts[slot], slot};
  cached_[layer] = Shelf(each.op->routed(), {experts.begin(), experts.begin() + each.slots});

  // The uncached from the busiest down, then the cached in the order in which they would leave.
  std::reverse(experts.begin(), experts.begin() + each.slots);
  std::rotate(experts.begin(), experts.begin() + each.slots, experts.end());
  copies_[layer] = std::make_unique<HostCopies>(executor_, each, experts, budget);
  report_.host_bytes += copies_[layer]->bytes();
  report_.pinned_bytes += copies_[layer]->pinned_bytes();
  if (const size_t bytes = cpu_.packed_bytes(each.op->experts[0]); bytes > spare_expert_.size())
    spare_expert_ = PageBuffer(bytes);
  upload(layer, uploads, copier, {});
}

// Each run takes other experts, so that none is in a cache of the CPU's.
void ExpertCache::measure_costs(size_t layer, Copier& copier) {
  constexpr uint32_t kTokens = 25;
  const ExpertLayer& each = store_.layers()[layer];
  const Mixture& op = *each.op;
  const uint64_t bytes = each.layout.routed_bytes();
  const Buffer& stream = *buffers_[store_.stream(layer)];
  const Buffer& staging = *staging_[0].buffer;
  copier.drain();

  // The uncached come first: the host may hold no copy of the others.
  std::vector<uint32_t> unpinned = usage_.ranking(layer);
  std::rotate(unpinned.begin(), unpinned.begin() + each.slots, unpinned.end());
  std::ranges::stable_partition(unpinned, [&](uint32_t expert) { return !copies_[layer]->pinned().holds(expert); });
  const uint32_t together = std::min<uint64_t>(cpu_.threads().size(), staging.bytes() / bytes);
  const auto stage = [&](uint32_t run) {
    const size_t first = run * size_t{together} % (op.routed() - together + 1);
    copies_[layer]->stage(std::span(unpinned).subspan(first, together), staging.mapped<std::byte>().data());
  };
  costs_.stage = median_seconds(stage) / together;
  costs_.pack = median_seconds(
      [&](uint32_t run) { cpu_.pack(op.experts[run % op.routed()], spare_expert_.data(), cpu_.threads()); });
  const BufferCopy copy{&staging, &stream, {0, 0, std::min(staging.bytes(), 64 * bytes)}};
  report_.link_bytes_per_second =
      copy.region.bytes / median_seconds([&](uint32_t /*run*/) { spin_until(copier.copy({&copy, 1}, {})); });
  costs_.copy = bytes / report_.link_bytes_per_second;

  const std::vector<uint32_t>& packed = copies_[layer]->packed_for_cpu().held();
  const Demand demand{std::vector<uint32_t>(op.routed(), 1)};
  const std::vector<float> inputs(op.input.width, 1);
  std::vector<float> sums(op.output.width);
  uint32_t next = 0;
  const auto cpu_seconds = [&](uint32_t tokens) {
    std::vector<ExpertJob> jobs(3, {.tokens = std::vector<ExpertJob::Token>(tokens)});
    return median_seconds([&](uint32_t /*run*/) {
             for (ExpertJob& job : jobs)
               job.expert = packed.empty() ? next++ % op.routed() : packed[next++ % packed.size()];
             compute(layer, jobs, demand, inputs.data(), sums.data());
           }) /
           jobs.size();
  };
  const double alone = cpu_seconds(1);
  costs_.cpu = packed.empty() ? std::max(alone - costs_.pack, 0.0) : alone;
  costs_.cpu_per_token = std::max(cpu_seconds(kTokens) - alone, 0.0) / (kTokens - 1);
}

}  // namespace ridge::gpu
