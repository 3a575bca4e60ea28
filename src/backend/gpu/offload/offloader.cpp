#include "backend/gpu/offload/offloader.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "base/thread_pool.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kStepsBetweenSaves = 4096;

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

bool starts_with_cached_turn(std::span<const Segment> segments) {
  return !segments.empty() && segments[0].turn == Turn::CachedExperts;
}

}  // namespace

Offloader::Offloader(Executor& executor, const ExpertStore& store, const Buffers& buffers, const LoadOptions& options)
    : executor_(executor),
      queue_(executor.device().queue()),
      store_(store),
      tail_skip_(options.offload.tail_skip),
      cache_(executor, store, buffers, options),
      mailbox_(store, buffers, executor.host_experts().threads()),
      between_kernels_(queue_),
      beside_kernels_(executor.device().copy_queue()) {}

Offloader::~Offloader() {
  if (unsaved_steps_ > 0) cache_.usage().save();
}

void Offloader::start(std::span<const Segment> segments) {
  follow_copies_.clear();
  ahead_.clear();
  submit_stretch(segments);
}

void Offloader::finish(std::span<const Segment> segments, const BatchShape& shape) {
  decodes_ = shape.outputs == shape.rows;
  try {
    for (size_t i = 1; i < segments.size(); ++i) {
      if (segments[i].turn == Turn::CachedExperts) {
        run_cached(segments.subspan(i));
      } else if (is_wide(segments[i])) {
        run_wide(segments.subspan(i));
      } else if (segments[i].turn == Turn::StreamedExperts) {
        run_streamed(segments.subspan(i));
      }
    }
    spin_until(routed_);
  } catch (...) {
    drain();
    throw;
  }
  drain();
  if (DeviceTime* clocked = executor_.clocked()) add_times(*clocked);
  cache_.trade_copies();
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
  report.copied_bytes = counts_.copied_bytes;
  return report;
}

// The GPU is at work on the cached experts already. All that follows is one submission, unless the CPU has experts too:
// then the copies go first, so that PCIe and the CPU work at once. They are few, and over sooner than two queues could
// agree.
void Offloader::run_cached(Remaining segments) {
  const Segment& turn = segments[0];
  const Segment& arrived = segments[1];
  const Remaining rest = segments.subspan(2);
  const Demand demand = await_demand(turn);
  const MissPlan misses = plan(turn, demand);
  const auto start = Clock::now();
  Delivery delivery(cache_.supply(turn.layer), between_kernels_, {});
  delivery.add(misses.uploads);
  cache_.admit(turn.layer, misses.uploads);
  count_copies(turn, delivery);
  const bool copies = !misses.uploads.empty();
  Parts parts;
  if (copies || arrived.commands.is_stamped()) {
    mailbox_.write_arrived_places(turn.layer, misses.uploads);
    parts.push_back(part_of(arrived, copies));
  }

  if (misses.on_cpu.empty() && copies) {
    mailbox_.send_sums();
    add_stretch(rest, parts);
    note_stretch(rest, delivery.finish(parts));
    costs_of(turn).learn(misses.work, delivery.host_seconds(), 0, {});
    return;
  }
  if (copies) delivery.finish(std::exchange(parts, {}));
  const auto computing = Clock::now();
  std::vector<ExpertJob> jobs = mailbox_.jobs(turn.layer, turn.rows, misses.on_cpu);
  if (!jobs.empty())
    cache_.compute(turn.layer, jobs, demand, mailbox_.inputs(), mailbox_.begin_sums(turn.layer, turn.rows));
  mailbox_.send_sums();
  const double cpu = seconds_since(computing);
  const bool waits_for_copies = !delivery.arrival().is_reached();
  submit_stretch(rest, std::move(parts));
  if (jobs.empty()) return;
  if (waits_for_copies) spin_until(delivery.arrival());
  costs_of(turn).learn(misses.work, delivery.host_seconds(), cpu,
                       waits_for_copies ? std::optional(seconds_since(start)) : std::nullopt);
}

// The CPU computes its experts whenever PCIe has enough to do.
void Offloader::run_streamed(Remaining segments) {
  const Segment& turn = segments[0];
  Delivery delivery(cache_.supply(turn.layer), beside_kernels_, streams_read_[store_.stream(turn.layer)]);
  send_likely_experts(turn, delivery);
  Demand demand = await_demand(turn);
  for (const Upload& upload : delivery.uploads()) demand.tokens[upload.expert] = 0;
  const MissPlan misses = plan(turn, demand);
  delivery.add(misses.uploads);

  const auto start = Clock::now();
  const double staged_earlier = delivery.host_seconds();
  std::vector<ExpertJob> all_jobs = mailbox_.jobs(turn.layer, turn.rows, misses.on_cpu);
  std::span jobs(all_jobs);
  float* sums = jobs.empty() ? nullptr : mailbox_.begin_sums(turn.layer, turn.rows);
  double cpu = seconds_since(start);
  const auto compute = [&](size_t most) {
    const auto computing = Clock::now();
    const size_t count = std::min(most, jobs.size());
    if (count > 0) cache_.compute(turn.layer, jobs.first(count), demand, mailbox_.inputs(), sums);
    jobs = jobs.subspan(count);
    if (jobs.empty()) mailbox_.send_sums();
    cpu += seconds_since(computing);
  };
  const size_t jobs_at_once = executor_.host_experts().threads().size();
  bool was_held_up = false;
  while (!delivery.is_sent()) {
    const bool is_held_up = !delivery.can_send().is_reached();
    was_held_up = was_held_up || is_held_up;
    if (is_held_up && jobs.size() > jobs_at_once) {
      compute(jobs_at_once);
    } else {
      delivery.send();
    }
  }
  submit_streamed(turn, delivery);
  compute(jobs.size());
  // If the threads set the pace, the last piece's arrival says nothing of PCIe, and the next layer has need of them.
  const bool waits_for_copies =
      (was_held_up || misses.work.stage + misses.work.stage_from_file == 0) && !delivery.arrival().is_reached();
  submit_stretch(segments.subspan(1));
  if (waits_for_copies) spin_until(delivery.arrival());
  costs_of(turn).learn(misses.work, delivery.host_seconds() - staged_earlier, cpu,
                       waits_for_copies ? std::optional(seconds_since(start)) : std::nullopt);
}

// Every uncached expert is copied, as far ahead of its layer as there is a free stream.
void Offloader::run_wide(Remaining segments) {
  const Segment& turn = segments[0];
  open_wide_deliveries(segments);
  ahead_.front().finish();
  submit_streamed(turn, ahead_.front());
  ahead_.pop_front();
  open_wide_deliveries(segments.subspan(2));
  for (Delivery& delivery : ahead_) {
    while (!delivery.is_sent() && !routed_.is_reached()) {
      spin_until_either(routed_, delivery.can_send());
      if (!routed_.is_reached()) delivery.send();
    }
  }
  await_demand(turn);
  submit_stretch(segments.subspan(1));
}

// Until the routes are known, the threads and PCIe have nothing better to do. It keeps PCIe at most two pieces behind.
void Offloader::send_likely_experts(const Segment& turn, Delivery& delivery) {
  const ExpertLayer& layer = store_.layers()[turn.layer];
  const Supply supply = cache_.supply(turn.layer);
  const uint64_t bytes = layer.layout.routed_bytes();
  const bool all_fit = supply.stream.bytes() >= (layer.op->routed() - layer.slots) * bytes;
  if (turn.rows * layer.op->chosen < layer.op->routed() || !all_fit || (decodes_ && tail_skip_)) return;

  // The pinned come last, because they can cross while the CPU computes.
  const LayerState state = cache_.state(turn.layer);
  std::vector<Upload> likely;
  for (const uint32_t expert : cache_.usage().ranking(turn.layer)) {
    if (!state.cache.holds(expert) && state.ram.holds(expert)) likely.push_back({expert});
  }
  std::ranges::stable_partition(likely, [&](const Upload& each) { return !state.is_pinned(each.expert); });
  delivery.add_in_order(likely);
  while (!delivery.is_sent() && !routed_.is_reached()) {
    spin_until_either(routed_, delivery.earlier_arrival());
    if (!routed_.is_reached()) delivery.send(supply.staging.size().piece_bytes / bytes);
  }
  delivery.drop_unsent();
}

// For as many of the wide turns that start these segments as have a stream to themselves.
void Offloader::open_wide_deliveries(Remaining segments) {
  std::vector<BufferId> streams;
  for (size_t i = 0; i < segments.size() && is_wide(segments[i]); i += 2) {
    const size_t layer = segments[i].layer;
    if (std::ranges::count(streams, store_.stream(layer)) > 0) return;
    streams.push_back(store_.stream(layer));
    if (streams.size() <= ahead_.size()) continue;
    const LayerState state = cache_.state(layer);
    std::vector<Upload> uploads;
    for (uint32_t expert = 0; expert < state.scores.size(); ++expert) {
      if (!state.cache.holds(expert)) uploads.push_back({expert});
    }
    ahead_.emplace_back(cache_.supply(layer), beside_kernels_, streams_read_[streams.back()]).add(std::move(uploads));
  }
}

bool Offloader::is_wide(const Segment& segment) const {
  return segment.turn == Turn::StreamedExperts && segment.rows > store_.most_host_rows();
}

Demand Offloader::await_demand(const Segment& turn) {
  spin_until(routed_);
  Demand demand = mailbox_.demand(turn.layer, turn.rows);
  cache_.usage().note(turn.layer, demand.tokens, turn.rows);
  counts_.routes += uint64_t{turn.rows} * store_.layers()[turn.layer].op->chosen;
  for (const uint32_t expert : cache_.state(turn.layer).cache.held()) counts_.hits += demand.tokens[expert];
  return demand;
}

MissPlan Offloader::plan(const Segment& turn, const Demand& demand) {
  MissPlan plan = plan_misses(demand, cache_.state(turn.layer), costs_of(turn), turn.turn == Turn::StreamedExperts,
                              decodes_ ? tail_skip_ : std::nullopt);
  for (const uint32_t expert : plan.dropped) counts_.dropped_routes += demand.tokens[expert];
  for (const uint32_t expert : plan.on_cpu) counts_.cpu_routes += demand.tokens[expert];
  return plan;
}

// The fixed part of each cost weighs differently at each length.
ExpertCosts& Offloader::costs_of(const Segment& turn) {
  return costs_.try_emplace({turn.turn, std::bit_width(turn.rows)}, ExpertCosts{cache_.costs()}).first->second;
}

void Offloader::count_copies(const Segment& turn, const Delivery& delivery) {
  counts_.copied_bytes += delivery.uploads().size() * store_.layers()[turn.layer].layout.routed_bytes();
}

void Offloader::submit_streamed(const Segment& turn, const Delivery& delivery) {
  count_copies(turn, delivery);
  mailbox_.write_places(turn.layer, cache_.state(turn.layer).cache, delivery.uploads());
  const Queue::Part part = part_of(turn, !delivery.uploads().empty());
  const Ticket read = queue_.submit(*part.recording, delivery.arrival(), part.timed);
  mailbox_.places_read(turn.layer, read);
  streams_read_[store_.stream(turn.layer)] = read;
}

Queue::Part Offloader::part_of(const Segment& segment, bool follows_copies) {
  follow_copies_.push_back(follows_copies);
  return {.recording = &segment.commands.recording(), .timed = executor_.clocked() != nullptr};
}

// A stretch runs up to a layer's routing, and on through its cached experts if it has such a turn.
void Offloader::add_stretch(Remaining segments, Parts& parts) {
  parts.emplace_back(part_of(segments[0])).awaited = true;
  if (!starts_with_cached_turn(segments.subspan(1))) return;
  mailbox_.write_places(segments[1].layer, cache_.state(segments[1].layer).cache, {});
  parts.push_back(part_of(segments[1]));
}

void Offloader::note_stretch(Remaining segments, std::span<const Ticket> tickets) {
  routed_ = tickets.front();
  if (starts_with_cached_turn(segments.subspan(1))) mailbox_.places_read(segments[1].layer, tickets.back());
}

void Offloader::submit_stretch(Remaining segments, Parts parts) {
  add_stretch(segments, parts);
  note_stretch(segments, queue_.submit_together(parts, {}));
}

void Offloader::add_times(DeviceTime& time) {
  const std::vector<Interval> ran = queue_.take_intervals();
  for (size_t segment = 0; segment < ran.size(); ++segment) {
    time.kernels += ran[segment].end - ran[segment].start;
    if (segment > 0) (follow_copies_[segment] ? time.copies : time.cpu) += ran[segment].start - ran[segment - 1].end;
  }
}

void Offloader::drain() {
  between_kernels_.drain();
  beside_kernels_.drain();
}

}  // namespace ridge::gpu
