#include "engine/conversation.h"

#include <algorithm>

#include "base/error.h"
#include "measure/stopwatch.h"

namespace ridge {

TurnReport Conversation::reply(const Turn& turn) {
  if (turn.prompt.empty()) throw InputError("the prompt is empty; give some text");
  if (turn.prompt.size() > engine_.capacity().context) {
    throw InputError("the prompt has {} tokens but the context holds {}; shorten it or raise -c", turn.prompt.size(),
                     engine_.capacity().context);
  }
  try {
    TurnReport report;
    Stopwatch stopwatch;
    Sampler sampler(turn.sampling, engine_.vocabulary_size());
    rewind(turn.prompt);
    report.reused_tokens = sequence_.length();
    const std::optional<uint32_t> first = read_prompt(turn, sampler);
    report.read_tokens = sequence_.length() - report.reused_tokens;
    report.prefill_seconds = stopwatch.lap();
    if (first) report.ending = write_reply(turn, sampler, *first, report);
    report.decode_seconds = stopwatch.lap();
    return report;
  } catch (...) {
    // The state may be half written, or hold what made the logits overflow.
    snapshot_.reset();
    sequence_.truncate(0);
    throw;
  }
}

void Conversation::rewind(std::span<const uint32_t> prompt) {
  // The last token is always read, for its logits.
  const uint32_t shared = common_prefix(sequence_.tokens(), prompt.first(prompt.size() - 1));
  if (snapshot_ && snapshot_->length() > shared) snapshot_.reset();
  if (sequence_.can_truncate(shared)) {
    sequence_.truncate(shared);
  } else if (snapshot_) {
    sequence_.restore(*snapshot_);
  } else {
    sequence_.truncate(0);
  }
}

std::optional<uint32_t> Conversation::read_prompt(const Turn& turn, Sampler& sampler) {
  const KeepGoing keep_going = [&] { return !turn.on_progress || turn.on_progress(sequence_.length()); };
  const uint32_t stable = std::min<size_t>(turn.stable_length, turn.prompt.size() - 1);
  if (engine_.recurrent() && stable > 0 && stable >= sequence_.length()) {
    if (!prefill(engine_, sequence_, turn.prompt.first(stable).subspan(sequence_.length()), keep_going)) {
      return std::nullopt;
    }
    snapshot_.reset();
    snapshot_.emplace(sequence_.snapshot());
  }
  sampler.observe(sequence_.tokens());
  return advance(engine_, sequence_, sampler, turn.prompt.subspan(sequence_.length()), keep_going, turn.draw);
}

Ending Conversation::write_reply(const Turn& turn, Sampler& sampler, uint32_t token, TurnReport& report) {
  if (turn.max_tokens == 0) return Ending::TokenLimit;
  const auto pass_on = [&](uint32_t drawn) -> std::optional<Ending> {
    if (std::ranges::find(turn.stop_tokens, drawn) != turn.stop_tokens.end()) return Ending::StopToken;
    ++report.reply_tokens;
    if (turn.on_token && !turn.on_token(drawn)) return Ending::Cancelled;
    if (report.reply_tokens == turn.max_tokens) return Ending::TokenLimit;
    return std::nullopt;
  };
  std::optional<Ending> ending = pass_on(token);
  if (ending) return *ending;
  const auto on_token = [&](uint32_t drawn) {
    ++report.decode_steps;
    ending = pass_on(drawn);
    return !ending;
  };
  report.drafts = write_tokens(speculator_, sequence_, sampler, token, on_token, turn.draw);
  return ending.value_or(Ending::ContextFull);
}

}  // namespace ridge
