#include "lab/stepping.h"

#include <algorithm>

#include "engine/speculation/speculator.h"

namespace ridge {

bool prefill(Engine& engine, Sequence& sequence, std::span<const uint32_t> tokens, const KeepGoing& keep_going) {
  while (!tokens.empty()) {
    const size_t rows = std::min<size_t>(tokens.size(), engine.capacity().rows);
    engine.step({sequence, tokens.first(rows)});
    tokens = tokens.subspan(rows);
    if (keep_going && !keep_going()) return false;
  }
  return true;
}

std::optional<uint32_t> advance(Engine& engine, Sequence& sequence, Sampler& sampler, std::span<const uint32_t> tokens,
                                const KeepGoing& keep_going, const Draw& draw) {
  const uint32_t last_rows = (tokens.size() - 1) % engine.capacity().rows + 1;
  if (!prefill(engine, sequence, tokens.first(tokens.size() - last_rows), keep_going)) return std::nullopt;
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
