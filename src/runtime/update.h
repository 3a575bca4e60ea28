#pragma once

// What a client learns of its reply, as it grows and when it ends.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "text/reply/reply_parser.h"

namespace ridge {

struct Chance {
  std::string bytes;
  double log_probability = 0;
};

struct TokenChances {
  Chance chosen;
  std::vector<Chance> likeliest;
};

// Tokens of a known conversation that had to be read again.
struct CacheMiss {
  uint32_t tokens = 0;
  std::string reason;  // a clause that names places in the request, and quotes none of it
};

// As in "41,200 tokens reread: the description of tool 7 changed".
std::string describe(const CacheMiss& miss);

struct Outcome {
  enum class Reason { Stop, StopString, Calls, Length, ContextFull, Cancelled, Failed };

  Reason reason = Reason::Cancelled;
  std::string stop_string;
  uint32_t prompt_tokens = 0;
  uint32_t reply_tokens = 0;  // thinking and the stop token included
  uint32_t thinking_tokens = 0;
  uint32_t read_tokens = 0;  // those of the prompt that were not cached; fewer if prefill was cancelled
  uint64_t seed = 0;
  JobReport report;
  std::optional<CacheMiss> miss;
  bool is_prompt_trimmed = false;
  std::vector<uint32_t> tokens;        // all that were written, but not the stop token
  std::vector<std::string> log_lines;  // on a miss, and on what a schema asked and the grammar did not enforce

  bool is_cut() const { return reason == Reason::Length || reason == Reason::ContextFull; }
  bool is_refused() const { return report.status == JobReport::Status::BadInput; }
  // The first token belongs to prefill.
  uint32_t decoded_tokens() const { return reply_tokens > 0 ? reply_tokens - 1 : 0; }
};

struct Update {
  ReplyEvents events;
  std::string verbatim;  // if wanted: the same stretch as written, but with <think> tags in place of headers
  std::vector<TokenChances> chances;
  std::optional<Outcome> outcome;  // in the last
};

}  // namespace ridge
