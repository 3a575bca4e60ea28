#pragma once

// Chooses, by measured speed, whether concurrent replies pass through the stages together or in groups.

#include <cstddef>
#include <cstdint>
#include <map>

namespace ridge {

// Groups keep every device busy, but each reads the weights anew and none can draft. So they win only where a step's
// time grows with its replies, as with experts or long contexts.
class Grouping {
 public:
  // The slower way is tried for a small share of the time, since contexts grow and drafts come and go.
  bool prefers_groups(size_t replies);
  void note(size_t replies, bool in_groups, uint64_t tokens, double seconds);

 private:
  // Older steps fade.
  struct Pace {
    double tokens = 0;
    double seconds = 0;
    uint64_t all_tokens = 0;  // without fading
  };

  struct Record {
    Pace together;
    Pace in_groups;
    double allowance = 0;  // of seconds for the slower way

    bool groups_are_faster() const { return in_groups.tokens * together.seconds > together.tokens * in_groups.seconds; }
  };

  std::map<size_t, Record> records_;  // by the number of replies
};

}  // namespace ridge
