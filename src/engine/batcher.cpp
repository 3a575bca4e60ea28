#include "engine/batcher.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge {
namespace {

using Status = JobReport::Status;

// A chunk's time bounds the wait of other streams, and of a cancellation.
constexpr double kChunkSeconds = 0.8;
constexpr uint32_t kFewestChunkRows = 16;
constexpr uint32_t kChunkRowsMultiple = 128;  // of the kernels' tiles
constexpr double kDecodingShare = 0.25;       // of the time spent on prompts, while there are both
constexpr double kFetchSeconds = 0.2;

// A mark ends a chunk early, so a long history that comes at once gets only so many.
constexpr size_t kLatestMarks = 8;
constexpr size_t kSpreadMarks = 8;
constexpr uint32_t kLeastWorthAMark = kPageTokens;

// Where a later prompt is likely to leave this one, beyond `cached`.
std::set<uint32_t> choose_marks(const Prompt& prompt, uint32_t cached, uint32_t branch) {
  const std::span<const uint32_t> ahead(std::ranges::upper_bound(prompt.boundaries, cached), prompt.boundaries.end());
  const size_t earlier = ahead.size() - std::min(ahead.size(), kLatestMarks);
  std::set<uint32_t> marks(ahead.begin() + earlier, ahead.end());
  for (size_t i = 0; i < earlier; i += ceil_div(earlier, kSpreadMarks)) marks.insert(ahead[i]);
  if (const auto after = std::ranges::upper_bound(ahead, prompt.stable_length); after != ahead.begin()) {
    marks.insert(*std::prev(after));
  }
  // Also where it leaves a known prompt, and at the end of a last message that is more than a role's name.
  for (const uint32_t length : {branch, static_cast<uint32_t>(prompt.tokens.size() - 1)}) {
    const auto after = marks.upper_bound(length);
    const uint32_t previous = after == marks.begin() ? cached : *std::prev(after);
    if (length >= previous + kLeastWorthAMark) marks.insert(length);
  }
  marks.erase(marks.lower_bound(prompt.tokens.size()), marks.end());
  return marks;
}

// The end of the system's text, and the place to which the user's next message will send the history back.
std::array<uint32_t, 2> lasting_lengths(const Prompt& prompt) {
  if (prompt.boundaries.empty()) return {};
  const auto after = std::ranges::upper_bound(prompt.boundaries, prompt.stable_length);
  return {prompt.boundaries.front(), after == prompt.boundaries.begin() ? 0 : *std::prev(after)};
}

}  // namespace

void Batcher::add(std::shared_ptr<Job> job, Prompt prompt, Stopwatch since_submitted) {
  waiting_.push_back({std::move(job), std::move(prompt), since_submitted});
}

WorkCounts Batcher::counts() const {
  WorkCounts counts = counts_;
  counts.running = running_.size();
  counts.waiting = waiting_.size();
  counts.cache = cache_.bytes();
  counts.drafts = speculator_.counts();
  return counts;
}

void Batcher::step() {
  drop_cancelled();
  admit();
  while (!running_.empty()) {
    const size_t replies = std::ranges::count_if(running_, &Task::decodes);
    const bool decoding = replies == running_.size() || (replies > 0 && owed_to_decoding_ > 0);
    const Step step = compose(decoding);
    if (step.feeds.empty()) return;
    if (!cache_.free_pages(step.pages)) {
      pause_youngest();
      continue;
    }
    if (decoding) return decode(step);
    const Stopwatch stopwatch;
    const std::vector<Candidates> found = engine_.step(step.feeds);
    pace(false, step.rows, stopwatch.seconds());
    collect(step, found);
    return;
  }
}

void Batcher::cancel_all() {
  for (Tasks* tasks : {&waiting_, &running_}) {
    for (const Task& task : *tasks) task.job->cancel();
  }
}

void Batcher::abandon(const std::string& failure) {
  running_.splice(running_.end(), waiting_);
  for (const Task& task : running_) task.job->finish({.status = Status::Failed, .failure = failure});
  running_.clear();
}

void Batcher::move(Tasks::iterator task, Tasks& from, Tasks& to, Tasks::iterator before) {
  to.splice(before, from, task);
  if (on_move_) on_move_();
}

void Batcher::drop_cancelled() {
  for (Tasks* tasks : {&waiting_, &running_}) {
    for (auto next = tasks->begin(); next != tasks->end();) {
      if (const auto task = next++; task->job->cancelled()) finish(task, Status::Cancelled);
    }
  }
}

void Batcher::admit() {
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < engine_.capacity().spans;) {
    const auto task = next++;
    const PrefixCache::Match match = cache_.match(task->reusable());
    if (follows_another(*task, match.length)) continue;
    if (!running_.empty() && !has_room(*task, match)) return;
    const double waited = task->stopwatch.seconds();
    std::optional<Sequence> sequence = cache_.resume(task->reusable(), kFetchSeconds);
    if (!sequence) return;
    task->sequence.emplace(std::move(*sequence));
    if (!task->started) task->report.queue_seconds = waited;
    start(*task, match);
    move(task, waiting_, running_, running_.end());
  }
}

// If a running job is about to read the same start, this one waits and takes it from the cache.
bool Batcher::follows_another(const Task& task, uint32_t cached) {
  for (Task& other : running_) {
    if (other.replying) continue;
    const uint32_t shared = common_prefix(task.reusable(), other.reusable());
    const bool is_worth_it = shared >= cached + kLeastWorthAMark || (shared > cached && other.marks.contains(shared));
    if (shared <= other.sequence->length() || !is_worth_it) continue;
    other.marks.insert(shared);
    return true;
  }
  return false;
}

// Replies may be of any length, so each is promised only a page; `pause_youngest` deals with those that outgrow the
// pool.
bool Batcher::has_room(const Task& task, const PrefixCache::Match& match) const {
  size_t pages = ceil_div(task.prompt.tokens.size(), kPageTokens) + 1 - match.pages_in_use;
  for (const Task& other : running_) pages += other.sequence->pages_needed(other.unread().size()) + 1;
  return pages <= cache_.spare_pages();
}

void Batcher::start(Task& task, const PrefixCache::Match& match) {
  const uint32_t cached = task.sequence->length();
  if (engine_.recurrent() && !task.replying) task.marks = choose_marks(task.prompt, cached, match.paged_length);
  if (std::exchange(task.started, true)) return;
  task.report.cached_tokens = cached;
  counts_.cached_tokens += cached;
}

Batcher::Step Batcher::compose(bool decoding) {
  std::vector<Tasks::iterator> ready;
  for (auto task = running_.begin(); task != running_.end(); ++task) {
    if (task->decodes() == decoding) ready.push_back(task);
  }
  // A short prompt need not wait for a long one.
  std::ranges::stable_sort(ready, {}, [](Tasks::iterator task) { return task->unread().size(); });

  Step step;
  // However short, a chunk copies all uncached experts, so shorter ones would hardly end sooner.
  const bool paced = !decoding && !engine_.offload();
  const uint32_t room = std::min(engine_.capacity().rows, paced ? chunk_rows_ : UINT32_MAX);
  for (const auto task : ready) {
    uint32_t rows = std::min<size_t>(task->unread().size(), room - step.rows);
    const uint32_t length = task->sequence->length();
    if (const auto mark = task->marks.upper_bound(length); mark != task->marks.end()) {
      rows = std::min(rows, *mark - length);
    }
    if (rows > 0) add_feed(step, task, rows);
  }
  return step;
}

void Batcher::add_feed(Step& step, Tasks::iterator task, uint32_t rows) {
  Feed feed{*task->sequence, task->unread().first(rows)};
  if (rows == task->unread().size()) {
    std::optional<Output> wanted = request(*task);
    if (!wanted) return finish(task, *task->ending);
    Output& output = feed.outputs.emplace_back(std::move(*wanted));
    output.row = rows - 1;
    if (step.adjustments + output.adjustments.size() > kMaxAdjustments) return;
    step.adjustments += output.adjustments.size();
  }
  step.rows += rows;
  step.pages += feed.sequence.pages_needed(rows);
  step.feeds.push_back(std::move(feed));
  step.tasks.push_back(task);
}

// Its state moves to the cache, from which it resumes when there is room.
void Batcher::pause_youngest() {
  const auto task = std::prev(running_.end());
  cache_.store(*task->sequence);
  task->sequence.reset();
  ++counts_.pauses;
  move(task, running_, waiting_, waiting_.begin());
}

void Batcher::pace(bool decoding, uint32_t rows, double seconds) {
  if (decoding) {
    counts_.decode_seconds += seconds;
    owed_to_decoding_ -= seconds;
    return;
  }
  counts_.prefill_seconds += seconds;
  counts_.computed_tokens += rows;
  owed_to_decoding_ = seconds * kDecodingShare;

  // A narrow step is mostly overhead, so it may raise the estimate but lowers it only by being too slow.
  auto fitting = static_cast<uint32_t>(std::min<double>(rows * kChunkSeconds / seconds, engine_.capacity().rows));
  if (fitting > kChunkRowsMultiple && fitting < engine_.capacity().rows) fitting -= fitting % kChunkRowsMultiple;
  chunk_rows_ = std::max(fitting, seconds > kChunkSeconds ? kFewestChunkRows : chunk_rows_);
}

void Batcher::collect(const Step& step, std::span<const Candidates> found) {
  uint32_t output = 0;
  for (const auto task : step.tasks) {
    if (task->unread().empty()) {
      const bool is_first = !task->replying;
      draw(*task, found[output], [&](std::span<float> logits) { engine_.read_logits(output, logits); });
      ++output;
      if (task->ending) {
        finish(task, *task->ending);
      } else if (is_first && !engine_.recurrent()) {
        cache_.store(*task->sequence);
      }
    } else if (!engine_.recurrent() || task->marks.contains(task->sequence->length())) {
      cache_.store(*task->sequence);
    }
  }
}

void Batcher::decode(const Step& step) {
  std::vector<Writer> writers;
  uint32_t pages = 0;
  for (size_t i = 0; i < step.tasks.size(); ++i) {
    Task& task = *step.tasks[i];
    if (!task.drafter) task.drafter.emplace(speculator_.new_drafter());
    pages += speculator_.pages_wanted(*task.sequence);
    writers.push_back({*task.sequence, *task.drafter, task.prompt.tokens.back(), step.feeds[i].outputs[0],
                       std::bind_front(&Batcher::draw, this, std::ref(task)), [&task] { return request(task); }});
  }
  cache_.free_pages(pages);
  const Stopwatch stopwatch;
  speculator_.step(writers);
  pace(true, step.rows, stopwatch.seconds());
  for (const auto task : step.tasks) {
    if (task->ending) finish(task, *task->ending);
  }
}

std::optional<Output> Batcher::request(Task& task) {
  try {
    return task.job->request();
  } catch (const std::exception& error) {
    fail(task, error);
    return std::nullopt;
  }
}

// As Writer::draw.
std::optional<uint32_t> Batcher::draw(Task& task, const Candidates& candidates,
                                      const Sampler::ReadLogits& read_logits) {
  std::vector<uint32_t> next;
  try {
    next = task.job->advance(candidates, read_logits);
  } catch (const std::exception& error) {
    fail(task, error);
    return std::nullopt;
  }
  ++counts_.generated_tokens;
  if (!std::exchange(task.replying, true))
    task.report.prefill_seconds = task.stopwatch.lap() - task.report.queue_seconds;
  std::vector<uint32_t>& tokens = task.prompt.tokens;
  if (next.empty() || tokens.size() + next.size() > engine_.capacity().context) {
    task.ending = next.empty() ? Status::Done : Status::ContextFull;
    return std::nullopt;
  }
  tokens.insert(tokens.end(), next.begin(), next.end());
  return next.size() == 1 ? std::optional(next[0]) : std::nullopt;
}

void Batcher::fail(Task& task, const std::exception& error) {
  task.report.failure = error.what();
  task.ending = dynamic_cast<const InputError*>(&error) == nullptr ? Status::Failed : Status::BadInput;
}

void Batcher::finish(Tasks::iterator task, Status status) {
  Tasks ended;
  move(task, task->sequence ? running_ : waiting_, ended, ended.end());
  task->report.status = status;
  if (task->replying) task->report.decode_seconds = task->stopwatch.seconds();
  if (task->drafter) task->report.drafts = task->drafter->counts;
  task->job->finish(task->report);
  if (!task->sequence) return;
  if (status == Status::Failed) {
    // What made the logits overflow may lie in any of its state.
    cache_.forget(task->sequence->tokens());
  } else {
    cache_.store(*task->sequence);
    cache_.rank(task->sequence->tokens(), lasting_lengths(task->prompt));
  }
}

}  // namespace ridge
