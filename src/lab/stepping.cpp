#include "lab/stepping.h"

#include <algorithm>

#include "engine/speculation/speculator.h"
#include "graph/pipeline.h"

namespace ridge {

namespace {

// The devices may still be working on the last chunk.
bool push_chunks(Engine& engine, Sequence& sequence, std::span<const uint32_t> tokens, const KeepGoing& keep_going) {
  while (!tokens.empty()) {
    const Feed feed{sequence, tokens.first(std::min<size_t>(tokens.size(), engine.capacity().rows))};
    engine.push({&feed, 1});
    tokens = tokens.subspan(feed.tokens.size());
    if (keep_going && !keep_going()) return false;
  }
  return true;
}

}  // namespace

bool prefill(Engine& engine, Sequence& sequence, std::span<const uint32_t> tokens, const KeepGoing& keep_going) {
  const bool is_whole = push_chunks(engine, sequence, tokens, keep_going);
  drain(engine.store().program);  // so that no later measurement includes the rest
  return is_whole;
}

std::optional<uint32_t> advance(Engine& engine, Sequence& sequence, Sampler& sampler, std::span<const uint32_t> tokens,
                                const KeepGoing& keep_going, const Draw& draw) {
  const uint32_t last_rows = (tokens.size() - 1) % engine.capacity().rows + 1;
  if (!push_chunks(engine, sequence, tokens.first(tokens.size() - last_rows), keep_going)) return std::nullopt;
  sampler.observe(tokens);
  const std::vector<Candidates> found =
      engine.step({sequence, tokens.last(last_rows), {sampler.request(last_rows - 1)}});
  return draw(sampler, found[0], [&engine](std::span<float> logits) { engine.read_logits(0, logits); });
}

DraftCounts write_tokens(Speculator& speculator, Sequence& sequence, Sampler& sampler, uint32_t token,
                         const std::function<bool(uint32_t)>& on_token, const Draw& draw) {
  Drafter drafter = speculator.new_drafter();
  std::optional<uint32_t> next = token;
  const auto take = [&](const Candidates& candidates, const Sampler::ReadLogits& read_logits) {
    const uint32_t drawn = draw(sampler, candidates, read_logits);
    sampler.observe({&drawn, 1});
    return next = on_token(drawn) ? std::optional(drawn) : std::nullopt;
  };
  sampler.observe({&token, 1});
  while (next && sequence.length() < speculator.engine().capacity().context) {
    const auto request = [&] { return sampler.request(0); };
    const Writer writer{sequence, drafter, *next, request(), take, request, {}, {}, &sampler};
    speculator.step({&writer, 1});
  }
  return drafter.counts;
}

}  // namespace ridge
