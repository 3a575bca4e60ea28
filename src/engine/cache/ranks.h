#pragma once

// The order in which the cache gives state up: the lowest rank first.

#include <cstdint>

namespace ridge {

// What state was computed for, in rising order. State that serves several has the highest.
enum class Worth : uint8_t {
  Completion,    // an editor's, which the next keystroke mostly replaces
  Guess,         // read ahead for a request that may never come
  Conversation,  // of any other request
};

// No two ranks in a process are equal, and within each of these kinds a later one is higher.
uint64_t rank_of_completion();
uint64_t rank_of_demotion();
uint64_t rank_of_find();   // in the state folder, where it is older than all that this process has used
uint64_t rank_of_guess();  // that of state which is just turning stale
uint64_t rank_of_use();

bool is_demoted(uint64_t rank);

// Below this lie completions, demoted state, guesses, and what is stale: not used for ten minutes.
uint64_t lowest_fresh_rank();

}  // namespace ridge
