#include "backend/gpu/offload/offloader.h"

#include <algorithm>
#include <chrono>

namespace ridge::gpu {
namespace {

constexpr uint32_t kStepsBetweenSaves = 4096;

}  // namespace

Offloader::Offloader(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options)
    : executor_(executor),
      store_(store),
      buffers_(buffers),
      tail_skip_(options.offload.tail_skip),
      cache_(executor, store, buffers, options),
      between_kernels_(executor.device().queue()),
      beside_kernels_(executor.device().copy_queue()) {}

Offloader::~Offloader() {
  if (unsaved_steps_ > 0) cache_.usage().save();
}

void Offloader::start(std::span<const Segment> segments) { started_ = submit(segments[0]); }

void Offloader::finish(std::span<const Segment> segments, const BatchShape& shape) {
  copied_.clear();
  try {
    if (shape.rows <= store_.most_host_rows()) {
      run_with_routing(segments, shape);
    } else {
      run_with_all_experts(segments, shape.rows);
    }
  } catch (...) {
    drain();
    throw;
  }
  drain();
  if (DeviceTime* clocked = executor_.clocked()) add_times(*clocked);
  if (++unsaved_steps_ == kStepsBetweenSaves) {
    cache_.usage().save();
    unsaved_steps_ = 0;
  }
}

OffloadReport Offloader::report() const {
  OffloadReport report = cache_.report();
  report.routes = counts_.routes;
  report.hits = counts_.hits;
  report.cpu_routes = counts_.cpu_routes;
  report.dropped_routes = counts_.dropped_routes;
  return report;
}

Ticket Offloader::submit(const Segment& segment, Ticket after) {
  return executor_.device().queue().submit(segment.commands.recording(), after, executor_.clocked() != nullptr);
}

// Each layer waits for its routes. Then PCIe, the GPU and the CPU all work at once.
void Offloader::run_with_routing(std::span<const Segment> segments, const BatchShape& shape) {
  const bool decodes = shape.outputs == shape.rows;
  Ticket routed = started_;
  for (size_t i = 1; i < segments.size(); i += 2) {
    const size_t layer = segments[i].layer;
    const bool streams = segments[i].turn == Turn::StreamedExperts;
    spin_until(routed);
    const Demand demand = read_demand(layer, shape.rows);
    ExpertCosts& costs = costs_.try_emplace(segments[i].turn, cache_.costs()).first->second;
    const MissPlan plan = plan_misses(demand, cache_.state(layer), costs, streams, decodes ? tail_skip_ : std::nullopt);
    for (const uint32_t expert : plan.dropped) counts_.dropped_routes += demand.tokens[expert];

    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    // A few copies are over sooner than two queues could agree.
    const Ticket copied = cache_.upload(layer, plan.uploads, streams ? beside_kernels_ : between_kernels_, routed);
    MissTimes taken{.stage = elapsed()};
    copied_.push_back(!plan.uploads.empty());
    write_places(layer, plan.uploads);
    submit(segments[i], copied);
    compute_on_cpu(layer, plan.on_cpu, demand, shape.rows);
    taken.cpu = elapsed() - taken.stage;
    routed = submit(segments[i + 1]);
    if (!copied.is_reached()) {
      spin_until(copied);
      taken.pcie = elapsed();
    }
    learn_costs(costs, plan.expected, taken);
  }
  spin_until(routed);
}

// Every uncached expert is copied, as far ahead of its layer as there is a free stream.
void Offloader::run_with_all_experts(std::span<const Segment> segments, uint32_t rows) {
  std::map<BufferId, Delivery> deliveries;  // by stream
  std::map<BufferId, Ticket> last_reads;
  size_t next = 1;
  const auto copy_ahead = [&] {
    for (; next < segments.size() && !deliveries.contains(store_.stream(segments[next].layer)); next += 2) {
      const size_t layer = segments[next].layer;
      Delivery& delivery = deliveries[store_.stream(layer)];
      const LayerState state = cache_.state(layer);
      for (uint32_t expert = 0; expert < state.scores.size(); ++expert) {
        if (!state.cache.holds(expert)) delivery.uploads.push_back({expert});
      }
      delivery.done = cache_.upload(layer, delivery.uploads, beside_kernels_, last_reads[store_.stream(layer)]);
    }
  };

  Ticket routed = started_;
  for (size_t i = 1; i < segments.size(); i += 2) {
    copy_ahead();
    const size_t layer = segments[i].layer;
    const Delivery delivery = std::move(deliveries.extract(store_.stream(layer)).mapped());
    spin_until(routed);
    write_places(layer, delivery.uploads);
    last_reads[store_.stream(layer)] = submit(segments[i], delivery.done);
    copied_.push_back(true);
    read_demand(layer, rows);
    routed = submit(segments[i + 1]);
  }
  spin_until(routed);
}

Demand Offloader::read_demand(size_t layer, uint32_t rows) {
  const Mixture& op = *store_.layers()[layer].op;
  const std::span routes = buffers_[store_.host_routes]->mapped<const params::Route>();
  Demand demand{std::vector<uint32_t>(op.routed()), std::vector<uint32_t>(op.routed(), op.chosen)};
  for (size_t row = 0; row < rows; ++row) {
    for (uint32_t rank = 0; rank < op.chosen; ++rank) {
      const uint32_t expert = routes[row * op.routes() + rank].expert;
      ++demand.tokens.at(expert);
      demand.best_rank[expert] = std::min(demand.best_rank[expert], rank);
    }
  }
  cache_.usage().note(layer, demand.tokens, rows);
  counts_.routes += uint64_t{rows} * op.chosen;
  for (const uint32_t expert : cache_.state(layer).cache.held()) counts_.hits += demand.tokens[expert];
  return demand;
}

void Offloader::write_places(size_t layer, std::span<const MissPlan::Upload> uploads) {
  const ExpertLayer& each = store_.layers()[layer];
  const ExpertLayout& layout = each.layout;
  const std::vector<uint32_t>& cached = cache_.state(layer).cache.held();
  std::vector<uint32_t> places(each.op->routed(), params::kAbsent);
  for (uint32_t slot = 0; slot < cached.size(); ++slot) places[cached[slot]] = layout.slot_offset(slot) / 16;
  uint64_t streamed = 0;
  for (const auto& [expert, slot] : uploads) {
    if (!slot) places[expert] = params::kStreamed | layout.routed_bytes() * streamed++ / 16;
  }
  for (uint32_t i = 0; i < each.op->shared; ++i) places.push_back(i * layout.shared_bytes() / 16);
  std::ranges::copy(places, buffers_[store_.places]->mapped<uint32_t>().begin());
}

void Offloader::compute_on_cpu(size_t layer, std::span<const uint32_t> experts, const Demand& demand, uint32_t rows) {
  const Buffer& sums = *buffers_[store_.host_sums];
  sums.mapped<uint32_t>()[0] = experts.size();
  if (experts.empty()) return;

  const Mixture& op = *store_.layers()[layer].op;
  const std::span routes = buffers_[store_.host_routes]->mapped<const params::Route>();
  std::vector<ExpertJob> jobs(experts.size());
  std::vector<ExpertJob*> job_of(op.experts.size());
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].expert = experts[i];
    job_of[experts[i]] = &jobs[i];
    counts_.cpu_routes += demand.tokens[experts[i]];
  }
  for (uint32_t i = 0; i < rows * op.routes(); ++i) {
    if (ExpertJob* job = job_of[routes[i].expert]) job->tokens.push_back({i / op.routes(), routes[i].weight});
  }
  // Mapped memory may be slow to read, so the sums grow elsewhere.
  sums_.assign(size_t{rows} * op.output.width, 0);
  cache_.compute(layer, std::move(jobs), demand, buffers_[store_.host_rows]->mapped<float>().data(), sums_.data());
  std::ranges::copy(sums_, sums.mapped<float>().begin() + kFirstHostSum);
}

void Offloader::add_times(DeviceTime& time) {
  const std::vector<Interval> ran = executor_.device().queue().take_intervals();
  for (size_t segment = 0; segment < ran.size(); ++segment) {
    time.kernels += ran[segment].end - ran[segment].start;
    if (segment == 0) continue;
    const bool after_copies = segment % 2 == 1 && copied_[segment / 2];
    (after_copies ? time.copies : time.cpu) += ran[segment].start - ran[segment - 1].end;
  }
}

void Offloader::drain() {
  between_kernels_.drain();
  beside_kernels_.drain();
}

}  // namespace ridge::gpu
