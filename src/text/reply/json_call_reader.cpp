// Reads the calls whose arguments are JSON: Hermes's, Llama's, Mistral's, Harmony's and bare ones.

#include "text/grammar/characters.h"
#include "text/reply/call_reader.h"

namespace ridge {
namespace {

using grammar::Json;
using grammar::Spelling;

// What may stand around a call's object.
struct Frame {
  std::string_view opening;
  std::string_view closing;
  bool takes_list = false;
  bool takes_name = false;  // N[ARGS]{...} in place of the object
  bool has_name = false;    // a header has named the tool, so the object is its arguments

  // Without a tag, only the object's members tell a call from other JSON.
  bool is_bare() const { return opening.empty() && !has_name; }
};

// Copies a JSON object up to its closing brace. It escapes the raw newlines that models leave in strings.
class ObjectCopier {
 public:
  // True once the object has closed.
  bool copy(std::string_view text, size_t& position, std::string& json) {
    while (position < text.size()) {
      const char byte = text[position++];
      const bool is_raw_control = is_in_string_ && !is_escaped_ && static_cast<uint8_t>(byte) < ' ';
      if (is_raw_control) json += spelt({&byte, 1}, Spelling::Escaped);
      if (!is_raw_control) json += byte;
      if (is_in_string_) {
        is_in_string_ = is_escaped_ || byte != '"';
        is_escaped_ = !is_escaped_ && byte == '\\';
        continue;
      }
      is_in_string_ = byte == '"';
      depth_ += (byte == '{') - (byte == '}');
      if (depth_ == 0 || byte == '<') return true;  // a tag ends an object that was left open
    }
    return false;
  }

 private:
  int depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

bool take_key(Cursor& cursor, std::string_view quoted) {
  return cursor.take_after_space(quoted) && cursor.take_after_space(":");
}

// The usual order, name first, streams. Any other is read once its object is whole.
class JsonCallReader final : public CallReader {
 public:
  JsonCallReader(Frame frame, DeclaredTools tools, bool is_listed = false)
      : frame_(frame), tools_(tools), is_listed_(is_listed) {}

  Status read(std::string_view text) override {
    if (Cursor cursor{text}; !has_begun_ && !begin(cursor)) return failure_of(cursor);
    if (!copier_.copy(text, position_, tool_ ? arguments_ : whole_)) return Status::Unfinished;
    if (!tool_) return read_whole();
    return grammar::read_json(arguments_, kDeepestArguments) ? Status::Complete : Status::Broken;
  }

  std::unique_ptr<CallReader> read_ending(Cursor& cursor) const override {
    if (is_listed_) skip_id(cursor);
    cursor.take_after_space("}");
    if (is_listed_ && cursor.take_after_space(",")) return std::make_unique<JsonCallReader>(frame_, tools_, true);
    if (is_listed_) cursor.take_after_space("]");
    if (!frame_.closing.empty()) cursor.take_after_space(frame_.closing);
    return nullptr;
  }

 private:
  // Finds the brace from which to copy: that of the arguments, or else of the whole call.
  bool begin(Cursor& cursor) {
    if (!is_listed_) cursor.take(frame_.opening);
    const bool is_listed = is_listed_ || (frame_.takes_list && cursor.take_after_space("["));
    const DeclaredTool* tool = nullptr;
    if (frame_.has_name) {
      if (!cursor.take_after_space("{")) return false;
      tool = &tools_.front();
    } else if (frame_.takes_name && !is_listed) {
      tool = read_name(cursor);
      if (!tool) return false;
    } else {
      if (!cursor.take_after_space("{")) return false;
      position_ = cursor.position - 1;
      tool = read_head(cursor);
      if (!tool && (cursor.is_starved || is_other_json_)) return false;
    }
    if (tool && !frame_.is_bare()) {
      position_ = cursor.position - 1;
      tool_ = tool;
    }
    is_listed_ = is_listed;
    return has_begun_ = true;
  }

  // Both read up to the brace that opens the arguments.
  const DeclaredTool* read_name(Cursor& cursor) const {
    const auto is_named = [&](const Tool& tool) { return cursor.sees(tool.name + '[') && cursor.take(tool.name); };
    const auto tool = std::ranges::find_if(tools_, is_named);
    if (tool == tools_.end()) return nullptr;
    if (cursor.take(kMistralCallId)) cursor.take_until("[\n");
    return cursor.take(kMistralArguments) && cursor.take_after_space("{") ? &*tool : nullptr;
  }

  const DeclaredTool* read_head(Cursor& cursor) {
    const auto arguments_key = [&] { return take_key(cursor, "\"arguments\"") || take_key(cursor, "\"parameters\""); };
    if (take_key(cursor, "\"type\"") && cursor.take_after_space("\"function\"")) cursor.take_after_space(",");
    if (!take_key(cursor, "\"name\"")) {
      is_other_json_ = !arguments_key();
      return nullptr;
    }
    for (const DeclaredTool& tool : tools_) {
      if (!cursor.take_after_space(grammar::json_string(tool.name))) continue;
      is_other_json_ = false;
      return cursor.take_after_space(",") && arguments_key() && cursor.take_after_space("{") ? &tool : nullptr;
    }
    is_other_json_ = true;
    return nullptr;
  }

  Status read_whole() {
    const std::optional<Json> call = grammar::read_json(whole_, kDeepestArguments + 1);
    const Json* name = call ? call->dict().find("name") : nullptr;
    if (!name || !name->is_text()) return Status::Broken;
    const jinja::Dict& members = call->dict();
    const Json* given = members.find(members.find("arguments") ? "arguments" : "parameters");
    const size_t known = 1 + (given != nullptr) + (members.find("type") != nullptr) + (members.find("id") != nullptr);
    const bool has_others = members.size() > known;
    if (frame_.is_bare() ? !given || has_others : !given && has_others) return Status::Broken;
    std::optional<Json> arguments = given && !given->is_none() ? *given : Json(jinja::Dict());
    if (arguments->is_text()) arguments = grammar::read_json(std::string(arguments->str()), kDeepestArguments);
    if (!arguments || !arguments->is_dict()) return Status::Broken;
    const auto tool = std::ranges::find(tools_, name->str(), &Tool::name);
    if (tool == tools_.end()) return Status::Broken;
    tool_ = &*tool;
    arguments_ = grammar::write_json(*arguments);
    return Status::Complete;
  }

  // The server gives each call an id of its own.
  static void skip_id(Cursor& cursor) {
    Cursor ahead = cursor;
    if (ahead.take_after_space(",") && take_key(ahead, "\"id\"") && ahead.take_after_space("\"")) {
      ahead.take_until("\"\n");
      if (ahead.take("\"")) cursor = ahead;
    }
    cursor.is_starved |= ahead.is_starved;
  }

  Frame frame_;
  DeclaredTools tools_;
  bool is_listed_;
  bool has_begun_ = false;
  bool is_other_json_ = false;
  ObjectCopier copier_;
  std::string whole_;
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader(CallFormat format, DeclaredTools tools) {
  Frame frame{kCallOpening, kCallClosing};
  if (format == CallFormat::Llama) frame = {kLlamaCallOpening, ";"};
  if (format == CallFormat::Mistral) frame = {.opening = kMistralCallOpening, .takes_list = true, .takes_name = true};
  if (format == CallFormat::Harmony) frame = {.has_name = true};
  return std::make_unique<JsonCallReader>(frame, tools);
}

std::unique_ptr<CallReader> make_bare_call_reader(DeclaredTools tools) {
  return std::make_unique<JsonCallReader>(Frame{.closing = kCallClosing, .takes_list = true}, tools);
}

}  // namespace ridge
