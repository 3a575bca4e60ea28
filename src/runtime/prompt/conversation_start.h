#pragma once

// Remembers when each conversation began. Templates print the date at the top of the prompt, where a new one would
// void the conversation's whole cache.

#include <string>

#include "base/digest.h"
#include "base/local_time.h"
#include "runtime/prompt/spelling_store.h"
#include "runtime/request.h"

namespace ridge {

// A conversation is known by its messages up to a reply that the model gave, since many open alike. One that holds no
// such reply begins now.
LocalTime conversation_start(const Request& request, SpellingStore& store);

// A request whose reply has yet to come.
class DatedTurn {
 public:
  DatedTurn(const Request& request, LocalTime began);

  void remember(ChatMessage reply, SpellingStore& store) const;

 private:
  Digest history_;
  std::string begun_text_;  // of the reply, by the client
  LocalTime began_;
};

}  // namespace ridge
