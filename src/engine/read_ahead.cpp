#include "engine/read_ahead.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"
#include "engine/marks.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

constexpr double kStepSeconds = 0.1;  // that a request may have to wait
constexpr uint32_t kFirstChunkRows = 16;
constexpr size_t kMostGuesses = 8;

}  // namespace

ReadAhead::ReadAhead(Engine& engine, PrefixCache& cache)
    : engine_(engine), cache_(cache), chunk_(engine.capacity().rows, kFirstChunkRows, kStepSeconds) {}

void ReadAhead::expect(Prompt prompt) {
  interrupt();
  prompt.worth = Worth::Guess;
  try {
    ImageSupply images(prompt, engine_);
    guesses_.push_front({std::move(prompt), std::move(images)});
  } catch (const std::exception&) {
    return;  // the turn itself will be told why
  }
  if (guesses_.size() > kMostGuesses) guesses_.pop_back();
}

bool ReadAhead::step() {
  if (guesses_.empty()) return false;
  if (!(sequence_ ? read_chunk() : start())) {
    interrupt();
    guesses_.pop_front();
  }
  return true;
}

bool ReadAhead::start() {
  const Prompt& guess = guesses_.front().prompt;
  const SequenceImages& images = guesses_.front().images.layout();
  const PrefixCache::Match match = cache_.match(guess.tokens, guess.salt, images);
  if (match.paged_length == guess.tokens.size()) return false;  // the turn has come already

  const Stopwatch stopwatch;
  std::optional<Sequence> sequence = cache_.resume(guess.tokens, guess.salt, kStepSeconds, Worth::Guess, images);
  if (!sequence) {
    cache_.settle(guess.tokens, guess.salt, images);
    return stopwatch.seconds() >= kStepSeconds;  // or else it lacked room, and not time
  }
  sequence_.emplace(std::move(*sequence));
  // The turn will not read these tokens, so the snapshots that it would have taken are taken here.
  if (engine_.recurrent()) marks_ = choose_marks(guess, sequence_->length(), match.paged_length);
  return true;
}

bool ReadAhead::encode_image() {
  try {
    guesses_.front().images.encode(sequence_->length(), kStepSeconds);
    return true;
  } catch (const DeviceLost&) {
    throw;
  } catch (const std::exception&) {
    return false;
  }
}

bool ReadAhead::read_chunk() {
  const std::span<const uint32_t> tokens = guesses_.front().prompt.tokens;
  ImageSupply& images = guesses_.front().images;
  const uint32_t length = sequence_->length();
  if (images.is_lacking(length)) return encode_image();
  const uint32_t wanted = std::min(chunk_.rows(), rows_to_next_stop(marks_, length, tokens.size()));
  const uint32_t rows =
      std::max(images.layout().stop_before(length + wanted), images.layout().stop_after(length + 1)) - length;
  if (!cache_.free_pages(sequence_->pages_needed(rows), Worth::Guess)) return false;

  // If the step throws, the sequence holds tokens that were never read, and must not reach the cache.
  Sequence sequence = std::move(*sequence_);
  sequence_.reset();
  const Stopwatch stopwatch;
  engine_.step({sequence, tokens.subspan(length, rows), {}, images.embeddings(length, rows)});
  images.drop_read(sequence.length());
  chunk_.note_step(rows, stopwatch.seconds());
  tokens_read_ += rows;
  if (marks_.contains(sequence.length())) cache_.store(sequence, Worth::Guess);
  return sequence_.emplace(std::move(sequence)).length() < tokens.size();
}

void ReadAhead::interrupt() {
  if (!sequence_) return;
  cache_.retire(*sequence_, Worth::Guess);
  cache_.settle(sequence_->tokens(), guesses_.front().prompt.salt, sequence_->images());
  sequence_.reset();
}

void ReadAhead::stop() {
  interrupt();
  guesses_.clear();
}

}  // namespace ridge
