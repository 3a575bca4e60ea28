#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/setting.h"
#include "graph/pipeline.h"

namespace ridge {

Engine::Engine(Backend& backend, const Plan& plan, const LoadOptions& options)
    : Engine(backend.load(plan, options), plan, options.capacity) {}

Engine::Engine(std::unique_ptr<Program> program, const Plan& plan, const Capacity& capacity)
    : plan_(plan),
      logits_(plan.logits),
      capacity_(capacity),
      program_(std::move(program)),
      store_{*program_, plan.state().recurrent_bytes_per_slot > 0, Pool(capacity_.pages), Pool(capacity_.slots)} {
  require_unchanged_files();
}

Engine::Submission Engine::submit(std::span<const Feed> feeds, Pass pass, bool defers_pick) {
  Submission submission(*this, assemble(feeds, pass));
  submission.batch_.defers_pick = defers_pick;
  program_->submit(submission.batch_);
  for (const Feed& feed : feeds) submission.sequences_.push_back(&feed.sequence);
  return submission;
}

void Engine::push(std::span<const Feed> feeds) {
  if (std::ranges::any_of(feeds, [](const Feed& feed) { return !feed.outputs.empty(); }))
    throw Error("a step with outputs must be waited for");
  if (Pipeline* pipeline = program_->pipeline()) {
    pipeline->push(assemble(feeds, Pass::Read));
  } else {
    step(feeds);
  }
}

uint32_t Engine::stages() const { return program_->pipeline() == nullptr ? 1 : program_->pipeline()->stages(); }

Engine::Submission Engine::send_ahead(std::span<const Feed> feeds) {
  if (stages() == 1) throw Error("a step cannot be sent ahead on one device");
  const uint64_t results = results_;
  Submission submission(*this, assemble(feeds, Pass::Read));
  results_ = results;  // the last stage keeps its activations until the pick
  submission.batch_.defers_pick = submission.was_sent_ahead_ = true;
  program_->pipeline()->send_ahead(submission.batch_);
  return submission;
}

std::vector<Candidates> Engine::step(std::span<const Feed> feeds, Pass pass) { return submit(feeds, pass).wait(); }

std::vector<Candidates> Engine::draft(std::span<const Feed> feeds) {
  // The head reads all drafts but the last. Until they are drawn, copies of the feed's token hold their places.
  std::vector<std::vector<uint32_t>> places;
  std::vector<Feed> padded;
  places.reserve(feeds.size());
  padded.reserve(feeds.size());
  for (const Feed& feed : feeds) {
    check_drafting(feed);
    padded.push_back(
        {feed.sequence, places.emplace_back(feed.outputs[0].drafting.count, feed.tokens[0]), feed.outputs});
  }
  Batch batch = assemble(padded, Pass::FirstDraft);
  batch.tokens.resize(feeds.size());
  for (uint32_t i = 0; i < feeds.size(); ++i) {
    batch.tokens[i] = feeds[i].tokens[0];
    batch.spans[i].rows = 1;
    batch.outputs[i].row = i;
  }
  std::vector<Candidates> found = program_->run(batch);
  for (const Feed& feed : padded) take_back(feed.sequence, feed.tokens.size());
  return found;
}

std::vector<Candidates> Engine::select(std::span<const Output> outputs) {
  ++results_;
  return program_->run({.outputs = {outputs.begin(), outputs.end()}, .pass = Pass::Head});
}

Candidates Engine::pick_from(std::span<const float> logits, Output output) {
  ++results_;
  program_->write(logits_, 0, logits);
  return pick_row(0, std::move(output));
}

Candidates Engine::pick_row(uint32_t row, Output output) {
  output.row = row;
  check(output, capacity_.outputs);
  return program_->run({.outputs = {std::move(output)}, .pass = Pass::Pick})[0];
}

std::vector<KernelTime> Engine::step_timed(const Feed& feed, Pass pass) {
  return program_->run_timed(assemble({&feed, 1}, pass));
}

void Engine::check(const Feed& feed) const {
  if (feed.tokens.empty()) throw Error("a feed has no tokens");
  if (feed.sequence.length() + feed.tokens.size() > capacity_.context) {
    throw ContextTooLong("{} tokens do not fit the context of {}; raise it with {}",
                         feed.sequence.length() + feed.tokens.size(), capacity_.context, Setting::Context);
  }
  const auto unknown = [this](uint32_t token) { return token >= vocabulary_size(); };
  if (const auto token = std::ranges::find_if(feed.tokens, unknown); token != feed.tokens.end()) {
    throw InputError("token {} is outside the model's vocabulary of {}; use ids from this model's tokenizer", *token,
                     vocabulary_size());
  }
  for (const Output& output : feed.outputs) check(output, feed.tokens.size());
  check_images(feed);
}

void Engine::check_images(const Feed& feed) const {
  const SequenceImages& images = feed.sequence.images();
  const uint32_t first = feed.sequence.length();
  const uint32_t end = first + feed.tokens.size();
  const auto fills = [this](const ImageRun& part, std::span<const float> values) {
    return !values.empty() && values.size() == size_t{part.rows} * plan_.images.width;
  };
  if (!std::ranges::equal(images.within(first, feed.tokens.size()), feed.embeddings, fills))
    throw Error("a feed's embeddings do not match its images");
  if (images.stop_before(first) != first || images.stop_before(end) != end)
    throw Error("a feed cuts an image that must be read at once");
}

void Engine::check_drafting(const Feed& feed) const {
  if (feed.tokens.size() != 1 || feed.outputs.size() != 1) throw Error("drafts follow one token, with one output");
  const Output& output = feed.outputs[0];
  const uint32_t width = plan_.draft.logits.width;
  const auto unknown = [&](uint32_t column) { return column >= width; };
  if (output.drafting.count > kMaxDrafts || output.candidates > width ||
      std::ranges::any_of(output.adjustments, unknown, &Adjustment::token)) {
    throw Error("an output asks for drafts, candidates or a column that the draft head does not have");
  }
}

void Engine::check(const Output& output, size_t rows) const {
  const auto unknown = [this](uint32_t token) { return token >= vocabulary_size(); };
  if (output.row >= rows || output.candidates == 0 || output.candidates > std::min(kMaxCandidates, vocabulary_size()) ||
      std::ranges::any_of(output.adjustments, unknown, &Adjustment::token) ||
      std::ranges::any_of(output.listed, unknown)) {
    throw Error("an output asks for a row, a token or a count of candidates that does not exist");
  }
}

// Back ends trust their batches, and on a GPU a stray index reads or writes anything.
void Engine::check(std::span<const Feed> feeds) const {
  size_t rows = 0;
  size_t outputs = 0;
  size_t adjustments = 0;
  size_t pages = 0;
  for (const Feed& feed : feeds) {
    check(feed);
    if (std::ranges::count(feeds, &feed.sequence, [](const Feed& other) { return &other.sequence; }) > 1) {
      throw Error("a step feeds one sequence twice");
    }
    for (const Output& output : feed.outputs) adjustments += output.adjustments.size();
    rows += feed.tokens.size();
    outputs += feed.outputs.size();
    pages += feed.sequence.pages_needed(feed.tokens.size());
  }
  if (feeds.empty() || feeds.size() > capacity_.spans || rows > capacity_.rows || outputs > capacity_.outputs ||
      adjustments > kMaxAdjustments) {
    throw Error("a step of {} sequences, {} rows, {} outputs and {} adjustments does not fit the engine", feeds.size(),
                rows, outputs, adjustments);
  }
  if (pages > free_pages()) throw Error("a step needs {} cache pages but {} are free", pages, free_pages());
}

Batch Engine::assemble(std::span<const Feed> feeds, Pass pass) {
  check(feeds);
  ++results_;
  Batch batch{.pass = pass};
  batch.spans.reserve(feeds.size());
  batch.outputs.reserve(feeds.size());
  for (const Feed& feed : feeds) {
    for (const Output& output : feed.outputs) batch.outputs.emplace_back(output).row += batch.tokens.size();
    batch.tokens.insert(batch.tokens.end(), feed.tokens.begin(), feed.tokens.end());
    add_images(feed, batch);
    Span& span = batch.spans.emplace_back(feed.sequence.append(feed.tokens));
    span.earlier = feed.sequence.tokens().first(span.position);
  }
  return batch;
}

// For the feed whose tokens end the batch, before its sequence has taken them.
void Engine::add_images(const Feed& feed, Batch& batch) const {
  const uint32_t position = feed.sequence.length();
  auto values = feed.embeddings.begin();
  for (const ImageRun& part : feed.sequence.images().within(position, feed.tokens.size())) {
    const uint32_t row = batch.tokens.size() - feed.tokens.size() + part.first - position;
    batch.embeddings.push_back({row, *values++});
    if (plan_.images.token) std::fill_n(batch.tokens.begin() + row, part.rows, *plan_.images.token);
  }
}

void Engine::Submission::require_latest() const {
  if (number_ != engine_.results_) throw Error("a step's results were used after the engine had moved on");
}

void Engine::Submission::pick(std::vector<Output> outputs) {
  if (!batch_.defers_pick || outputs.size() != batch_.outputs.size()) throw Error("a pick does not match its step");
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].row = batch_.outputs[i].row;
    engine_.check(outputs[i], batch_.tokens.size());
  }
  batch_.defers_pick = false;
  if (was_sent_ahead_) {
    number_ = ++engine_.results_;
    batch_.outputs = std::move(outputs);
    engine_.program_->pipeline()->resume(batch_);
  } else {
    require_latest();
    engine_.program_->submit_pick(outputs);
  }
}

std::vector<Candidates> Engine::Submission::wait() {
  if (batch_.defers_pick) throw Error("a step was waited for without its pick");
  require_latest();
  std::vector<Candidates> found = engine_.program_->wait();
  require_unchanged_files();  // before anything is drawn from the step, or cached
  return found;
}

Candidates Engine::Submission::pick_again(uint32_t index, Output output) {
  require_latest();
  if (index >= batch_.outputs.size()) throw Error("a step has no output {}", index);
  return engine_.pick_row(index, std::move(output));
}

void Engine::Submission::keep(std::span<const uint32_t> counts) {
  require_latest();
  ++engine_.results_;
  batch_.pass = Pass::Keep;
  batch_.outputs.clear();
  for (size_t i = 0; i < counts.size(); ++i) batch_.spans[i].kept = counts[i];
  if (engine_.recurrent()) {
    engine_.program_->run(batch_);
    require_unchanged_files();
  }
  for (size_t i = 0; i < counts.size(); ++i) take_back(*sequences_[i], batch_.spans[i].rows - counts[i]);
}

}  // namespace ridge
