#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/speculation/settings.h"
#include "lab/bench.h"

namespace ridge {

// One way of drafting, on one prompt and the reply to it.
struct SpeculationResult {
  Speculation speculation;
  bool has_head = false;
  uint32_t depth = 0;
  uint32_t prompt = 0;
  uint32_t reply = 0;
  Summary prefill;  // tokens a second
  Summary decode;
  DraftCounts counts;  // of the timed replies
};

// What the context must hold when each reply follows a prompt.
uint32_t context_with_replies(const BenchSettings& settings);

// Times every prompt with every reply after it. The prompts are the start of `text`, or random tokens if that is empty.
std::vector<SpeculationResult> bench_speculation(Engine& engine, Speculation speculation, const BenchSettings& settings,
                                                 std::span<const uint32_t> text, const SamplingSettings& sampling);

// Why a result differs from plain decoding, a sentence a line. `plain` is the same test with no drafts, if it was run.
std::vector<std::string> explain(const SpeculationResult& result, const SpeculationResult* plain);

}  // namespace ridge
