#include "engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/setting.h"

namespace ridge {

Engine::Engine(Backend& backend, const Plan& plan, const LoadOptions& options)
    : plan_(plan),
      logits_(plan.logits),
      capacity_(options.capacity),
      program_(backend.load(plan, options)),
      store_{*program_, plan.state().recurrent_bytes_per_slot > 0, Pool(capacity_.pages), Pool(capacity_.slots)} {
  require_unchanged_files();
}

std::vector<Candidates> Engine::step(std::span<const Feed> feeds, Pass pass) {
  std::vector<Candidates> found = program_->run(assemble(feeds, pass));
  require_unchanged_files();  // before anything is drawn from the step, or cached
  return found;
}

void Engine::keep(std::span<const Feed> feeds, std::span<const uint32_t> counts) {
  batch_.pass = Pass::Keep;
  batch_.outputs.clear();
  for (size_t i = 0; i < feeds.size(); ++i) batch_.spans[i].kept = counts[i];
  if (recurrent()) program_->run(batch_);
  require_unchanged_files();
  for (size_t i = 0; i < feeds.size(); ++i) take_back(feeds[i].sequence, feeds[i].tokens.size() - counts[i]);
}

Candidates Engine::pick_again(uint32_t index, Output output) {
  output.row = index;
  check(output, batch_.outputs.size());
  return program_->run({.outputs = {std::move(output)}, .pass = Pass::Pick})[0];
}

std::vector<KernelTime> Engine::step_timed(const Feed& feed) {
  return program_->run_timed(assemble({&feed, 1}, Pass::Read));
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

const Batch& Engine::assemble(std::span<const Feed> feeds, Pass pass) {
  check(feeds);
  batch_.pass = pass;
  batch_.tokens.clear();
  batch_.spans.clear();
  batch_.outputs.clear();
  for (const Feed& feed : feeds) {
    for (const Output& output : feed.outputs) batch_.outputs.emplace_back(output).row += batch_.tokens.size();
    batch_.tokens.insert(batch_.tokens.end(), feed.tokens.begin(), feed.tokens.end());
    Span& span = batch_.spans.emplace_back(feed.sequence.append(feed.tokens));
    span.earlier = feed.sequence.tokens().first(span.position);
  }
  return batch_;
}

}  // namespace ridge
