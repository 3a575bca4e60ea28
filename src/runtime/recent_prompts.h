#pragma once

// Remembers the latest turn of each conversation, in order to say why the next one missed the cache.

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/prompt/outline.h"
#include "runtime/prompt/prompter.h"
#include "runtime/update.h"

namespace ridge {

struct PastTurn {
  PastTurn(const Request& request, const Prompt& prompt);

  Digest salt;
  Outline outline;
  // The prompt's, and then the reply's. An image starts with an id that no token has, and that tells it from others.
  std::vector<uint32_t> tokens;
  uint32_t prompt_tokens = 0;
};

// How a prompt stands to the turn before it. For a new conversation, everything is zero.
struct Likeness {
  uint32_t known = 0;         // the tokens before its new messages, which the cache should have supplied
  uint32_t unchanged = 0;     // how many of those are as they were
  uint32_t resume_point = 0;  // the last place within these at which a snapshot is usually taken
  std::string change;         // what ended them

  // Nothing if only a few known tokens were read again.
  std::optional<CacheMiss> miss(const JobReport& report) const;
};

// Only turns with the same salt are compared. Any number of threads may use it at once.
class RecentPrompts {
 public:
  Likeness compare(const PastTurn& turn, const Request& request, const Prepared& prepared,
                   const Prompter& prompter) const;

  // It takes the place of the turns that it continues.
  void add(PastTurn turn);

 private:
  std::shared_ptr<const PastTurn> predecessor(const PastTurn& turn) const;

  mutable std::mutex mutex_;
  std::list<std::shared_ptr<const PastTurn>> turns_;  // the latest first
};

}  // namespace ridge
