#pragma once

// The schemas of one reply, each read as strictly as its request asks.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "text/grammar/schema.h"
#include "text/reply/reply_rules.h"

namespace ridge::grammar {

// How much of the schemas that are not strict is enforced.
enum class Fidelity { Whole, NoPatterns, AnyArguments };

struct ReplySchemas {
  // Throws InputError if the answer's schema is malformed, or a strict one cannot be enforced.
  explicit ReplySchemas(const ReplyRules& rules);

  std::vector<Schema> tools;  // in the order of the rules'
  std::optional<Schema> answer;
  std::set<std::string> passed_over;  // of them all
};

}  // namespace ridge::grammar
