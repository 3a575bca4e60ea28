#include "backend/gpu/offload/mailbox.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/stream_copy.h"
#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

template <class Work>
void in_stretches(ThreadPool& threads, size_t count, Work work) {
  constexpr size_t kStretch = 16384;
  threads.for_each(ceil_div(count, kStretch), [&](size_t i, unsigned /*thread*/) {
    work(i * kStretch, std::min(kStretch, count - i * kStretch));
  });
}

}  // namespace

Mailbox::Mailbox(const ExpertStore& store, const Buffers& buffers, ThreadPool& threads)
    : store_(store), buffers_(buffers), threads_(threads), sums_(buffers[store.host_sums]->bytes()) {}

Demand Mailbox::demand(size_t layer, uint32_t rows) const {
  const Mixture& op = *store_.layers()[layer].op;
  const std::span all = routes();
  Demand demand{std::vector<uint32_t>(op.routed()), std::vector<uint32_t>(op.routed(), op.chosen)};
  for (size_t row = 0; row < rows; ++row) {
    for (uint32_t rank = 0; rank < op.chosen; ++rank) {
      const uint32_t expert = all[row * op.routes() + rank].expert;
      ++demand.tokens.at(expert);
      demand.best_rank[expert] = std::min(demand.best_rank[expert], rank);
    }
  }
  return demand;
}

std::vector<ExpertJob> Mailbox::jobs(size_t layer, uint32_t rows, std::span<const uint32_t> experts) const {
  if (experts.empty()) return {};
  const Mixture& op = *store_.layers()[layer].op;
  const std::span all = routes();
  std::vector<ExpertJob> jobs(experts.size());
  std::vector<ExpertJob*> job_of(op.experts.size());
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].expert = experts[i];
    job_of[experts[i]] = &jobs[i];
  }
  for (uint32_t i = 0; i < rows * op.routes(); ++i) {
    if (ExpertJob* job = job_of[all[i].expert]) job->tokens.push_back({i / op.routes(), all[i].weight});
  }
  return jobs;
}

void Mailbox::write_places(size_t layer, const Shelf& cache, std::span<const Upload> streamed) {
  const ExpertLayer& each = store_.layers()[layer];
  const ExpertLayout& layout = each.layout;
  std::vector<uint32_t> places(each.op->routed(), params::kAbsent);
  for (uint32_t slot = 0; slot < each.slots; ++slot) places[cache.held()[slot]] = layout.slot_offset(slot) / 16;
  for (size_t i = 0; i < streamed.size(); ++i)
    places[streamed[i].expert] = params::kStreamed | layout.routed_bytes() * i / 16;
  for (uint32_t i = 0; i < each.op->shared; ++i) places.push_back(i * layout.shared_bytes() / 16);
  spin_until(places_read_[store_.places(layer)]);
  std::ranges::copy(places, buffers_[store_.places(layer)]->mapped<uint32_t>().begin());
}

void Mailbox::write_arrived_places(size_t layer, std::span<const Upload> arrived) const {
  const ExpertLayer& each = store_.layers()[layer];
  std::vector<uint32_t> places(each.op->experts.size(), params::kAbsent);
  for (const auto& [expert, slot] : arrived) places[expert] = each.layout.slot_offset(slot.value()) / 16;
  std::ranges::copy(places, buffers_[store_.arrived_places]->mapped<uint32_t>().begin());
}

float* Mailbox::begin_sums(size_t layer, uint32_t rows) {
  auto* sums = sums_.data<float>();
  sum_count_ = size_t{rows} * store_.layers()[layer].op->output.width;
  in_stretches(threads_, sum_count_, [&](size_t first, size_t count) { std::fill_n(sums + first, count, 0.0F); });
  return sums;
}

void Mailbox::send_sums() {
  const Buffer& target = *buffers_[store_.host_sums];
  float* sums = &target.mapped<float>()[kFirstHostSum];
  target.mapped<uint32_t>()[0] = sum_count_ > 0 ? 1 : 0;
  in_stretches(threads_, std::exchange(sum_count_, 0), [&](size_t first, size_t count) {
    stream_copy(sums_.data() + first * sizeof(float), count * sizeof(float),
                reinterpret_cast<std::byte*>(sums + first));
  });
}

}  // namespace ridge::gpu
