#include "engine/batcher.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>
#include <utility>

#include "engine/marks.h"

namespace ridge {
namespace {

using Status = JobReport::Status;

// While someone types, the next completion is likely to come during a chunk.
constexpr double kChunkSecondsWhileTyping = 0.2;
constexpr double kImageSliceSeconds = 0.4;   // an encoder may overrun it
constexpr double kLongestOvertaking = 3;     // seconds
constexpr double kDecodingShare = 0.25;      // of the time spent on prompts, while there are both
constexpr double kLongestDecodeStep = 0.25;  // seconds, which a new request may have to wait
constexpr double kFetchSeconds = 0.2;
constexpr double kReviewsPerTurn = 20;
constexpr std::chrono::microseconds kWaitForAJob(200);

uint32_t rows_to_next_stop(const Task& task) {
  const uint32_t length = task.sequence->length();
  const uint32_t rows = ridge::rows_to_next_stop(task.marks, length, task.prompt.tokens.size());
  return task.images.layout().stop_after(length + rows) - length;
}

// At most `room`, and 0 if an image that must be read at once does not fit.
uint32_t rows_within(const Task& task, uint32_t room) {
  const uint32_t length = task.sequence->length();
  return task.images.layout().stop_before(length + std::min(rows_to_next_stop(task), room)) - length;
}

uint32_t fewest_rows(const Task& task) {
  return task.images.layout().stop_after(task.sequence->length() + 1) - task.sequence->length();
}

// Takes out the prompts that wait for an image, and returns the one to work on, or null. An encoder that is midway goes
// first, since another image would displace its work.
Task* take_awaiting_images(std::vector<Tasks::iterator>& prompts) {
  Task* chosen = nullptr;
  for (const auto task : prompts) {
    if (task->awaits_image() && (chosen == nullptr || (task->images.is_midway() && !chosen->images.is_midway())))
      chosen = &*task;
  }
  std::erase_if(prompts, [](auto task) { return task->awaits_image(); });
  return chosen;
}

}  // namespace

void Batcher::add(std::shared_ptr<Job> job, Prompt prompt, Stopwatch since_submitted) {
  ahead_.interrupt();
  if (prompt.worth == Worth::Completion) lane_.note_completion();
  waiting_.push_back({std::move(job), std::move(prompt), since_submitted, ++tickets_});
  waiting_.back().find_images(engine_);
  announce();
  review_is_due_ = true;
}

WorkCounts Batcher::counts() const {
  WorkCounts counts = counts_;
  counts.running = running_.size();
  counts.waiting = waiting_.size();
  counts.read_ahead_tokens = ahead_.tokens_read();
  counts.cache = cache_.bytes();
  counts.drafts = speculator_.counts();
  return counts;
}

void Batcher::step() {
  draw_postponed();
  drop_ended();
  announce();
  if (review_is_due_ || since_review_.seconds() >= turns_.seconds() / kReviewsPerTurn) admit();
  while (!running_.empty()) {
    std::vector<Tasks::iterator> replies, prompts;
    for (auto task = running_.begin(); task != running_.end(); ++task) {
      if (task->postponed_logits.empty() && task->job->is_ready())
        (task->decodes() ? replies : prompts).push_back(task);
    }
    favour_completions(replies, prompts);
    if (replies.empty() && prompts.empty()) {
      catch_up();
      return std::this_thread::sleep_for(kWaitForAJob);
    }
    const bool decoding = prompts.empty() || (!replies.empty() && owed_to_decoding_ > 0);
    if (!decoding) {
      Task* const awaiting = take_awaiting_images(prompts);
      has_just_encoded_ = awaiting != nullptr && (prompts.empty() || !has_just_encoded_);
      if (has_just_encoded_) return encode_image(*awaiting);
    }
    Step step = compose(decoding ? replies : prompts, decoding);
    if (step.feeds.empty()) return;
    if (cache_.free_pages(step.pages)) return decoding ? decode(step) : prefill(step);
    pause(std::prev(running_.end()));
  }
}

StateTiers::Chores Batcher::use_spare_time() {
  using Chores = StateTiers::Chores;
  if (!lane_.are_others_busy() && ahead_.step()) return Chores::More;
  ahead_.interrupt();
  const Chores chores = cache_.tidy();
  return chores == Chores::Done && ahead_.has_guesses() ? Chores::Blocked : chores;
}

// Other prompts wait while a completion runs on the device, but get a chunk now and then if completions keep coming.
void Batcher::favour_completions(std::span<const Tasks::iterator> replies, std::vector<Tasks::iterator>& prompts) {
  const auto is_other = [](auto task) { return !task->is_urgent(); };
  if (std::ranges::none_of(prompts, is_other)) return overtaken_.reset();
  if (!lane_.are_others_urgent() && std::ranges::all_of(prompts, is_other) && std::ranges::all_of(replies, is_other))
    return;
  if (!overtaken_) overtaken_.emplace();
  if (overtaken_->seconds() < kLongestOvertaking) std::erase_if(prompts, is_other);
}

void Batcher::encode_image(Task& task) {
  catch_up();
  const Stopwatch stopwatch;
  task.encode_image(lane_.is_someone_typing() ? kChunkSecondsWhileTyping : kImageSliceSeconds);
  const double seconds = stopwatch.seconds();
  counts_.prefill_seconds += seconds;
  // The replies are owed a step even if the clock is too coarse to have moved.
  owed_to_decoding_ = std::max(seconds * kDecodingShare, std::numeric_limits<double>::min());
  task.has_stepped = true;
  overtaken_.reset();
  review_is_due_ = true;
}

void Batcher::cancel_all() {
  for (Tasks* tasks : {&waiting_, &running_}) {
    for (const Task& task : *tasks) task.job->cancel();
  }
}

void Batcher::abandon(const Message& failure) {
  running_.splice(running_.end(), waiting_);
  catch_up();
  for (const Task& task : running_) task.job->finish({.status = Status::Failed, .failure = failure});
  running_.clear();
  announce();
}

void Batcher::move(Tasks::iterator task, Tasks& from, Tasks& to) {
  to.splice(std::ranges::upper_bound(to, task->ticket, {}, &Task::ticket), from, task);
  task->since_move.lap();
  review_is_due_ = true;
  announce();
  if (on_move_) on_move_();
}

void Batcher::announce() { lane_.announce(!idle(), std::ranges::any_of(running_, &Task::is_urgent)); }

void Batcher::drop_ended() {
  for (Tasks* tasks : {&waiting_, &running_}) {
    for (auto next = tasks->begin(); next != tasks->end();) {
      const auto task = next++;
      if (task->ending || task->job->cancelled()) finish(task);
    }
  }
}

void Batcher::catch_up() {
  for (Task& task : running_) task.catch_up();
}

// It looks up every waiting prompt in the cache, which is too slow to do for each token.
void Batcher::admit() {
  review_is_due_ = false;
  since_review_.lap();
  for (auto task = waiting_.begin(); task != waiting_.end();) {
    const std::optional<PrefixCache::Match> match = clear_way(*task);
    if (!match) {
      ++task;
      continue;
    }
    catch_up();  // since fetching its state may take long
    const double waited = task->stopwatch.seconds();
    std::optional<Sequence> sequence =
        cache_.resume(task->reusable(), task->prompt.salt, kFetchSeconds, task->prompt.worth, task->images.layout());
    if (!sequence) {
      review_is_due_ = true;
      return;
    }
    task->sequence.emplace(std::move(*sequence));
    if (!task->started) task->report.queue_seconds = waited;
    start(*task, *match);
    move(task++, waiting_, running_);
  }
}

// Pauses those that must give way, and returns what the cache has for the task; or nothing if it has to wait.
std::optional<PrefixCache::Match> Batcher::clear_way(const Task& task) {
  if (!turns_.may_start(task, running_)) return std::nullopt;
  PrefixCache::Match match = cache_.match(task.reusable(), task.prompt.salt, task.images.layout());
  if (follows_another(task, match.length)) return std::nullopt;
  const std::optional<Turns::Chosen> leaving = turns_.make_way(task, match.pages, running_);
  if (!leaving) return std::nullopt;
  for (const auto other : *leaving) {
    const bool only_lends = task.is_urgent() && !other->is_urgent();
    // One that has had its turn goes to the back of the line. Any other keeps its place.
    if (other->ticket < task.ticket && !only_lends) other->ticket = ++tickets_;
    pause(other);
  }
  return match;
}

// If a running job is about to read the same start, this one waits and takes it from the cache.
bool Batcher::follows_another(const Task& task, uint32_t cached) {
  for (Task& other : running_) {
    if (other.replying || other.prompt.salt != task.prompt.salt) continue;
    const SequenceImages& images = task.images.layout();
    const uint32_t shared =
        images.shareable(common_prefix(images.keys(task.reusable()), other.images.layout().keys(other.reusable())));
    const bool is_worth_it = shared >= cached + kLeastWorthAMark || (shared > cached && other.marks.contains(shared));
    if (shared <= other.sequence->length() || !is_worth_it) continue;
    other.marks.insert(shared);
    return true;
  }
  return false;
}

void Batcher::start(Task& task, const PrefixCache::Match& match) {
  const uint32_t cached = task.sequence->length();
  if (!task.unread().empty()) task.postponed_logits.clear();
  if (engine_.recurrent() && cache_.keeps_state() && !task.replying)
    task.marks = choose_marks(task.prompt, cached, match.paged_length);
  task.has_stepped = false;
  if (std::exchange(task.started, true)) return;
  task.report.cached_tokens = cached;
  task.report.paged_tokens = match.paged_length;
  counts_.cached_tokens += cached;
}

Batcher::Step Batcher::compose(std::span<Tasks::iterator> ready, bool decoding) {
  // The first prompt in the line is owed half of each chunk. The rest goes to the shortest, which end soonest.
  // Replies are left out of a step if their penalties do not all fit, and are then the first in the next.
  const Task* const first = &*ready.front();
  std::ranges::stable_sort(ready, {}, [](auto task) { return std::pair(task->unread().size(), task->last_step); });

  Step step;
  ++steps_;
  // With offload every chunk copies all uncached experts over PCIe, so a shorter one would hardly end sooner.
  const bool paced = paces_prefill_ && !decoding && !engine_.offload();
  if (!decoding)
    chunk_.aim_at(lane_.is_someone_typing() && !first->is_urgent() ? kChunkSecondsWhileTyping : kChunkSeconds);
  const uint32_t room = std::max(paced ? chunk_.rows() : engine_.capacity().rows, fewest_rows(*first));
  uint32_t owed = decoding ? 0 : std::max(rows_within(*first, room - room / 2), fewest_rows(*first));
  for (const auto task : ready) {
    if (&*task == first) owed = 0;
    const uint32_t rows = rows_within(*task, room - owed - step.rows);
    if (rows > 0) add_feed(step, task, rows, decoding);
  }
  return step;
}

void Batcher::add_feed(Step& step, Tasks::iterator task, uint32_t rows, bool decoding) {
  Feed feed{*task->sequence, task->unread().first(rows), {}, task->images.embeddings(task->sequence->length(), rows)};
  const bool asks_late = decoding && task->job->has_slow_request();
  if (rows == task->unread().size() && !asks_late) {
    std::optional<Output> wanted = task->request();
    if (!wanted) return;
    Output& output = feed.outputs.emplace_back(std::move(*wanted));
    output.row = rows - 1;
    if (step.adjustments + output.adjustments.size() > kMaxAdjustments) return;
    step.adjustments += output.adjustments.size();
  }
  task->last_step = steps_;
  task->has_stepped = true;
  if (!decoding && !task->is_urgent()) overtaken_.reset();
  step.rows += rows;
  step.pages += feed.sequence.pages_needed(rows);
  step.feeds.push_back(std::move(feed));
  step.tasks.push_back(task);
}

// Its state moves to the cache, from which it resumes when there is room.
void Batcher::pause(Tasks::iterator task) {
  task->catch_up();
  cache_.retire(*task->sequence, task->prompt.worth);
  task->sequence.reset();
  task->turn.reset();
  ++counts_.pauses;
  move(task, running_, waiting_);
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
  chunk_.note_step(rows, seconds);
}

void Batcher::prefill(const Step& step) {
  const Stopwatch stopwatch;
  // A reply's step would wait behind the chunk, and count that time as its own.
  const bool only_prompts_follow =
      std::ranges::none_of(running_, &Task::replying) &&
      std::ranges::all_of(step.feeds, [](const Feed& feed) { return feed.outputs.empty(); });
  std::vector<Candidates> found;
  if (only_prompts_follow) {
    engine_.push(step.feeds);
  } else {
    Engine::Submission submission = engine_.submit(step.feeds);
    catch_up();
    found = submission.wait();
  }
  pace(false, step.rows, stopwatch.seconds());
  collect(step, found);
  review_is_due_ = true;
}

void Batcher::collect(const Step& step, std::span<const Candidates> found) {
  uint32_t output = 0;
  for (const auto task : step.tasks) {
    task->images.drop_read(task->sequence->length());
    task->job->has_read(task->sequence->length());
    if (task->unread().empty()) {
      const bool is_first = !task->replying;
      draw(*task, found[output], [&](std::span<float> logits) { engine_.read_logits(output, logits); });
      ++output;
      task->catch_up();  // a first token waits for nothing
      if (task->ending) {
        finish(task);
      } else if (is_first && !engine_.recurrent()) {
        cache_.store(*task->sequence, task->prompt.worth);
      }
    } else if (!engine_.recurrent() || task->marks.contains(task->sequence->length())) {
      cache_.store(*task->sequence, task->prompt.worth);
    }
  }
}

void Batcher::decode(Step& step) {
  std::vector<Writer> writers;
  writers.reserve(step.tasks.size());
  uint32_t pages = 0;
  for (size_t i = 0; i < step.tasks.size(); ++i) {
    writers.push_back(writer_for(*step.tasks[i], step.feeds[i].outputs));
    pages += speculator_.pages_wanted(writers.back().sequence);
  }
  cache_.free_pages(pages);
  const Stopwatch stopwatch;
  const bool may_last = paces_prefill_ && step.tasks.size() == running_.size() && !lane_.is_someone_typing();
  speculator_.step(writers, [this] { catch_up(); }, may_last ? kLongestDecodeStep : 0);
  pace(true, step.rows, stopwatch.seconds());
  for (const auto task : step.tasks) {
    if (task->ending) finish(task);
  }
}

// Takes the task's output, unless it asks late.
Writer Batcher::writer_for(Task& task, std::vector<Output>& outputs) {
  if (!task.drafter) task.drafter.emplace(speculator_.new_drafter());
  return {.sequence = *task.sequence,
          .drafter = *task.drafter,
          .token = task.prompt.tokens.back(),
          .output = outputs.empty() ? std::nullopt : std::optional(std::move(outputs[0])),
          .draw = [this, &task](const Candidates& candidates,
                                const Sampler::ReadLogits& read_logits) { return draw(task, candidates, read_logits); },
          .request = [&task] { return task.request(); },
          .postpone =
              [this, &task](const Sampler::ReadLogits& read_logits) {
                task.postponed_logits.resize(engine_.vocabulary_size());
                read_logits(task.postponed_logits);
              },
          .forced_tokens = [&task] { return task.job->forced_tokens(); },
          .sampler = task.job->sampler()};
}

// A mask that takes longer than a step holds up only its own reply, which draws here once it is ready.
void Batcher::draw_postponed() {
  for (Task& task : running_) {
    std::optional<Output> output = task.postponed_logits.empty() ? std::nullopt : task.request();
    if (!output) continue;
    const Candidates found = engine_.pick_from(std::exchange(task.postponed_logits, {}), std::move(*output));
    draw(task, found, [this](std::span<float> logits) { engine_.read_logits(0, logits); });
  }
}

// As Writer::draw.
std::optional<uint32_t> Batcher::draw(Task& task, const Candidates& candidates,
                                      const Sampler::ReadLogits& read_logits) {
  const std::optional<std::vector<uint32_t>> advanced = task.advance(candidates, read_logits);
  if (!advanced) return std::nullopt;
  const std::vector<uint32_t>& next = *advanced;
  ++counts_.generated_tokens;
  ++task.drawn;
  if (!task.turn) turns_.begin(task);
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

void Batcher::finish(Tasks::iterator task) {
  task->catch_up();
  const Status status = task->ending.value_or(Status::Cancelled);
  Tasks ended;
  move(task, task->sequence ? running_ : waiting_, ended);
  task->report.status = status;
  if (task->replying) task->report.decode_seconds = task->stopwatch.seconds();
  if (task->started && !task->replying)
    task->report.prefill_seconds = task->stopwatch.seconds() - task->report.queue_seconds;
  if (task->drafter) task->report.drafts = task->drafter->counts;
  task->job->finish(task->report);
  if (task->sequence && status == Status::Failed && !task->awaits_image()) {
    // What made the logits overflow may lie in any of its state.
    cache_.forget(*task->sequence);
  } else if (task->is_completion()) {
    // No later prompt goes on from its end, so that needs no snapshot.
    if (task->sequence) cache_.store_pages(*task->sequence, Worth::Completion);
    cache_.settle(task->prompt.tokens, task->prompt.salt, task->images.layout());
  } else if (task->sequence) {
    cache_.retire(*task->sequence);
    cache_.rank(*task->sequence, lasting_lengths(task->prompt));
  }
}

}  // namespace ridge
