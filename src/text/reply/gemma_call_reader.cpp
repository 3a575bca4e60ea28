// Gemma's arguments are JSON but for two things: names are bare, and strings stand unescaped between quoting tokens.

#include "text/grammar/characters.h"
#include "text/reply/call_reader.h"

namespace ridge {
namespace {

constexpr std::string_view kAfterWord = ":,}]< \t\r\n";  // what ends a number, true, false or null

class GemmaCallReader final : public CallReader {
 public:
  explicit GemmaCallReader(DeclaredTools tools) : tools_(tools) {}

  // A step that fails has written nothing, and is tried again when there is more text.
  Status read(std::string_view text) override {
    while (tool_ == nullptr || !closers_.empty()) {
      Cursor cursor{text, position_};
      if (!step(cursor)) return failure_of(cursor);
      position_ = cursor.position;
    }
    // Each step was well formed, but the whole may nest deeper than JSON is read.
    return grammar::read_json(arguments_, kDeepestArguments) ? Status::Complete : Status::Broken;
  }

  std::unique_ptr<CallReader> read_ending(Cursor& cursor) const override {
    cursor.take_after_space("}");
    cursor.take_after_space(kGemmaCallClosing);
    return nullptr;
  }

 private:
  enum class Next { Head, FirstItem, Item, Value, String, Comma };

  bool step(Cursor& cursor) {
    if (next_ == Next::Head) return read_head(cursor);
    if (next_ == Next::String) return read_string(cursor);
    cursor.skip(kWhiteSpace);
    if ((next_ == Next::FirstItem || next_ == Next::Comma) && cursor.take({&closers_.back(), 1})) {
      write({&closers_.back(), 1}, Next::Comma);
      closers_.pop_back();
      return true;
    }
    if (next_ == Next::Comma) return cursor.take(",") && write(", ", Next::Item);
    return next_ != Next::Value && closers_.back() == '}' ? read_name(cursor) : read_value(cursor);
  }

  bool write(std::string_view json, Next next) {
    arguments_ += json;
    next_ = next;
    return true;
  }

  bool open(std::string_view brackets) {
    closers_ += brackets[1];
    return write(brackets.substr(0, 1), Next::FirstItem);
  }

  bool read_head(Cursor& cursor) {
    if (!cursor.take(kGemmaCallOpening) || !cursor.take_after_space(kGemmaCallWord)) return false;
    const auto tool = std::ranges::find_if(tools_, [&](const Tool& known) { return cursor.take(known.name + '{'); });
    if (tool == tools_.end()) return false;
    tool_ = &*tool;
    odd_names_ = tool->schema().names_holding(":<");
    return open("{}");
  }

  static bool sees_value(Cursor& cursor) {
    cursor.skip(kWhiteSpace);
    if (cursor.sees(kGemmaQuote) || cursor.sees("{") || cursor.sees("[")) return true;
    Cursor ahead = cursor;
    const std::string_view word = in_json_spelling(ahead.take_until(kAfterWord));
    cursor.is_starved = ahead.is_starved;
    if (ahead.is_starved || ahead.sees(":")) return false;
    return word.find_first_of("-0123456789") == 0 || word == "true" || word == "false" || word == "null";
  }

  // A bare name may hold colons, as "xml:lang" and "port:80" do. It ends at the first that a value follows.
  bool read_name(Cursor& cursor) {
    for (const std::string& name : odd_names_) {
      Cursor ahead = cursor;
      const bool matches = ahead.take(name) && ahead.take(":") && sees_value(ahead);
      cursor.is_starved |= ahead.is_starved;
      if (cursor.is_starved) return false;
      if (!matches) continue;
      cursor = ahead;
      return write(grammar::json_string(name) + ": ", Next::Value);
    }
    const bool is_quoted = cursor.take(kGemmaQuote);
    const size_t start = cursor.position;
    size_t end = 0;
    do {
      cursor.take_until(is_quoted ? "<" : ":<");
      end = cursor.position;
      if (cursor.is_starved || (is_quoted && !cursor.take(kGemmaQuote)) || !cursor.take(":")) return false;
    } while (!is_quoted && !sees_value(cursor));
    return write(grammar::json_string(cursor.text.substr(start, end - start)) + ": ", Next::Value);
  }

  bool read_value(Cursor& cursor) {
    if (cursor.take(kGemmaQuote)) return write("\"", Next::String);
    if (cursor.take("{")) return open("{}");
    if (cursor.take("[")) return open("[]");
    const std::string_view word = in_json_spelling(cursor.take_until(kAfterWord));
    return !cursor.is_starved && grammar::read_json(word) && write(word, Next::Comma);
  }

  // Streams up to what may begin the closing quote.
  bool read_string(Cursor& cursor) {
    if (cursor.take(kGemmaQuote)) return write("\"", Next::Comma);
    if (cursor.is_starved) return false;
    const std::string_view piece = cursor.rest().substr(0, cursor.rest().find('<', 1));
    cursor.position += piece.size();
    return write(spelt(piece, grammar::Spelling::Escaped), Next::String);
  }

  DeclaredTools tools_;
  std::vector<std::string> odd_names_;  // names that look like syntax, known only from the schema
  Next next_ = Next::Head;
  std::string closers_;  // of the open objects and arrays
};

}  // namespace

std::unique_ptr<CallReader> make_gemma_call_reader(DeclaredTools tools) {
  return std::make_unique<GemmaCallReader>(tools);
}

}  // namespace ridge
