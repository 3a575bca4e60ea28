// Turns a reply's text into events.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reply_rules.h"

namespace ridge {

struct ReplyEvent {
  enum class Kind {
    Thinking,
    Text,
    CallStart,      // `text` is the function's name
    CallArguments,  // the next piece of a JSON object
    CallEnd,        // the pieces are now a whole object; a call that was cut short never gets this
  };

  Kind kind = Kind::Text;
  std::string text;   // empty only for CallEnd
  uint32_t call = 0;  // counts this reply's calls from 0
};

using ReplyEvents = std::vector<ReplyEvent>;

// Splits a reply into thinking, text and tool calls as it arrives. Joined events do not depend on where the text was
// cut. No text is an error: what cannot be read as a call stays text, and so does a call that is only quoted.
class ReplyParser {
 public:
  explicit ReplyParser(const ReplyRules& rules);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // A large schema takes a while to read. This does it now, and not when its tool is called.
  void read_schemas();

  // Takes whole UTF-8 characters, as a StreamDecoder gives them, and cuts none.
  ReplyEvents push(std::string_view text);
  // The same for text that is known to hold no control token. Where prose may stand, it can neither
  // close a message nor head a call.
  ReplyEvents push_plain(std::string_view text);
  // Returns what was held back. Call it once, however the reply ended. If the reply was cut short, a call that might
  // still have been a quotation stays text.
  ReplyEvents finish(bool is_cut = false);

  bool is_thinking() const;
  // False inside a thought, unless complete calls end it.
  bool may_end() const;
  // Whether there is more than thinking and white space.
  bool has_answer() const;
  // The stop string that ended the reply. Later text is ignored.
  const std::optional<std::string>& stop_string() const;
  uint32_t complete_calls() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace ridge
