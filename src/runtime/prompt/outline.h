#pragma once

// The parts of a chat request as digests, which tell where two requests differ and hold none of their text.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/digest.h"
#include "runtime/request.h"

namespace ridge {

struct Outline {
  struct ToolPart {
    Digest name;
    Digest description;
    Digest parameters;

    bool operator==(const ToolPart&) const = default;
  };

  struct MessagePart {
    Role role = Role::User;
    Digest gist;                  // of its role, text and calls, whatever their white space and the order of keys
    std::optional<Digest> exact;  // unknown for a reply that no client has sent back yet
    std::optional<Digest> thinking;
    Digest images;
  };

  explicit Outline(const Request& request);
  void add_reply(const ChatMessage& reply);

  std::vector<ToolPart> tools;
  Digest system;
  size_t system_messages = 0;         // that lead the request
  std::vector<MessagePart> messages;  // the others
  Digest variables;                   // of the template, but for those about whether and how hard to think
  Digest thinking_settings;
};

// As MessagePart::gist.
Digest gist_of(const ChatMessage& message);

// How many messages `later` shares with `earlier`, or 0 if it belongs to another conversation.
size_t kinship(const Outline& earlier, const Outline& later);

// Whether `later` starts with all the messages of `earlier`.
bool continues(const Outline& earlier, const Outline& later);

// How many of the messages of `later` lie before those that are new.
size_t known_messages(const Outline& earlier, const Outline& later);

// These give a clause that names the first change, or nothing. Tools and messages count from 1.
std::optional<std::string> changed_content(const Outline& earlier, const Outline& later);
// `kept_tags` says that the prompt still has a thought at that place.
std::string changed_thinking(const Outline& earlier, const Outline& later, bool kept_tags);

}  // namespace ridge
