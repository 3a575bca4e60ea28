// Compares ways of speculative decoding with each other and with plain decoding.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/speculation/settings.h"
#include "lab/bench.h"

namespace ridge {

// One way of drafting, on one prompt and the reply to it.
struct SpeculationResult {
  Speculation speculation;
  bool has_head = false;
  bool has_drafter = false;
  uint32_t depth = 0;
  uint32_t prompt = 0;
  uint32_t reply = 0;
  Summary prefill;  // tokens a second
  Summary decode;
  DraftCounts counts;  // of the timed replies
};

struct SpeculationTests {
  std::vector<Speculation> speculations;
  DraftSettings drafts;        // but for its speculation
  std::vector<uint32_t> text;  // the prompts are its start, or random tokens if it is empty
};

struct SpeculationComparison {
  std::string device;
  std::vector<SpeculationResult> results;  // those of plain decoding first
};

// Times every prompt with every reply after it, in each way of drafting.
SpeculationComparison compare_speculations(const Subject& subject, const SpeculationTests& tests,
                                           const BenchSettings& settings, const SamplingChoices& sampling);

// Why a result differs from plain decoding, a sentence a line. `plain` is the same test with no drafts, if it was run.
std::vector<std::string> explain(const SpeculationResult& result, const SpeculationResult* plain);

}  // namespace ridge
