#include "text/reply/call_reader.h"

#include "text/grammar/characters.h"
#include "text/grammar/schema.h"
#include "text/reply/cursor.h"
#include "text/reply/gemma_call_reader.h"

namespace ridge {
namespace {

using grammar::Json;
using grammar::Schema;
using grammar::Shape;
using grammar::Spelling;
using Status = CallReader::Status;

Status failure_of(const Cursor& cursor) { return cursor.is_starved ? Status::Unfinished : Status::Broken; }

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

// The usual order, name first, streams. Any other is read once its object is whole.
class JsonCallReader final : public CallReader {
 public:
  JsonCallReader(std::string_view opening, std::span<const Tool> tools) : opening_(opening), tools_(tools) {}

  Status read(std::string_view text) override {
    if (!has_begun_) {
      Cursor cursor{text};
      cursor.take(opening_);
      if (!cursor.take_after_space("{")) return failure_of(cursor);
      position_ = cursor.position - 1;
      const Tool* tool = read_head(cursor);
      if (!tool && cursor.is_starved) return Status::Unfinished;
      if (!tool && is_other_json_) return Status::Broken;
      if (tool) position_ = cursor.position - 1;
      tool_ = tool;
      has_begun_ = true;
    }
    if (!copier_.copy(text, position_, tool_ ? arguments_ : whole_)) return Status::Unfinished;
    if (!tool_) return read_whole();
    return grammar::read_json(arguments_, kDeepestArguments) ? Status::Complete : Status::Broken;
  }

 private:
  // Reads up to the brace that opens the arguments.
  const Tool* read_head(Cursor& cursor) {
    const auto key = [&](std::string_view name) {
      return cursor.take_after_space(name) && cursor.take_after_space(":");
    };
    const auto arguments_key = [&] { return key("\"arguments\"") || key("\"parameters\""); };
    if (key("\"type\"") && cursor.take_after_space("\"function\"")) cursor.take_after_space(",");
    if (!key("\"name\"")) {
      is_other_json_ = !arguments_key();
      return nullptr;
    }
    for (const Tool& tool : tools_) {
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
    const Json* given = call->dict().find(call->dict().find("arguments") ? "arguments" : "parameters");
    if (!given && call->dict().size() > (call->dict().find("type") ? 2 : 1)) return Status::Broken;
    std::optional<Json> arguments = given && !given->is_none() ? *given : Json(jinja::Dict());
    if (arguments->is_text()) arguments = grammar::read_json(std::string(arguments->str()), kDeepestArguments);
    if (!arguments || !arguments->is_dict()) return Status::Broken;
    const auto tool = std::ranges::find(tools_, name->str(), &Tool::name);
    if (tool == tools_.end()) return Status::Broken;
    tool_ = &*tool;
    arguments_ = grammar::write_json(*arguments);
    return Status::Complete;
  }

  std::string_view opening_;
  std::span<const Tool> tools_;
  bool has_begun_ = false;
  bool is_other_json_ = false;
  ObjectCopier copier_;
  std::string whole_;
};

// Values are bare text, so only the schema tells "7" from 7. A string streams; other values are read once whole.
class XmlCallReader final : public CallReader {
 public:
  explicit XmlCallReader(std::span<const Tool> tools) : tools_(tools) {}

  Status read(std::string_view text) override {
    if (Cursor cursor{text}; !tool_ && !read_head(cursor)) return failure_of(cursor);
    while (true) {
      if (is_in_value_ && !read_value(text)) return Status::Unfinished;
      Cursor cursor{text, position_};
      if (cursor.take_after_space(kFunctionClosing) || cursor.take_after_space(kCallClosing)) {
        arguments_ += '}';
        position_ = cursor.position;
        return Status::Complete;
      }
      if (!read_name(cursor)) return failure_of(cursor);
    }
  }

 private:
  static constexpr std::string_view kAfterName = ">\n";

  static bool sees_next_tag(Cursor& cursor) {
    cursor.skip(kWhiteSpace);
    return std::ranges::any_of(kTagsAfterValue, [&](std::string_view tag) { return cursor.sees(tag); });
  }

  bool read_head(Cursor& cursor) {
    cursor.take(kCallOpening);
    if (!cursor.take_after_space(kFunctionOpening)) return false;
    const auto tool = std::ranges::find_if(tools_, [&](const Tool& known) { return cursor.take(known.name + '>'); });
    if (tool == tools_.end() || !sees_next_tag(cursor)) return false;
    tool_ = &*tool;
    schema_ = Schema::lenient(tool->parameters);
    odd_names_ = schema_.names_holding(kAfterName);
    arguments_ = "{";
    position_ = cursor.position;
    return true;
  }

  bool read_name(Cursor& cursor) {
    if (!cursor.take_after_space(kParameterOpening)) return false;
    const auto odd = std::ranges::find_if(odd_names_, [&](const auto& name) { return cursor.sees(name + ">\n"); });
    const std::string_view name = odd != odd_names_.end() && cursor.take(*odd) ? *odd : cursor.take_until(kAfterName);
    if (cursor.is_starved || !cursor.take(">") || (!cursor.take("\n") && cursor.is_starved)) return false;
    shapes_.clear();
    for (const Shape& object : schema_.shapes(schema_.root())) {
      if (!(object.types & grammar::kObject) || (!object.find(name) && !object.invites_others)) continue;
      for (const Shape& shape : schema_.shapes(object.schema_of(name))) shapes_.push_back(&shape);
    }
    if (shapes_.empty()) shapes_.push_back(schema_.shapes(grammar::kAnySchema).data());
    is_string_ = std::ranges::all_of(shapes_, [](const Shape* shape) { return shape->types == grammar::kString; });
    arguments_ += (arguments_.size() > 1 ? ", " : "") + grammar::json_string(name) + (is_string_ ? ": \"" : ": ");
    value_start_ = position_ = cursor.position;
    is_in_value_ = true;
    return true;
  }

  // True once the value has ended.
  bool read_value(std::string_view text) {
    size_t end = position_;
    Cursor cursor{text};
    for (; (end = std::min(text.find_first_of("\n<", end), text.size())) < text.size(); ++end) {
      cursor = {text, end};
      cursor.take("\n");
      is_in_value_ = !cursor.take(kParameterClosing) || !sees_next_tag(cursor);
      if (!is_in_value_ || cursor.is_starved) break;
    }
    if (is_string_) arguments_ += spelt(text.substr(position_, end - position_), Spelling::Escaped);
    position_ = is_in_value_ ? end : cursor.position;
    if (!is_in_value_) arguments_ += is_string_ ? "\"" : typed(text.substr(value_start_, end - value_start_));
    return !is_in_value_;
  }

  // JSON if the schema admits it as that, or else admits no such string either.
  std::string typed(std::string_view text) const {
    const size_t first = std::min(text.find_first_not_of(kWhiteSpace), text.size());
    const std::string_view json = in_json_spelling(text.substr(first, text.find_last_not_of(kWhiteSpace) + 1 - first));
    const std::optional<Json> value = grammar::read_json(json, kDeepestArguments - 1);
    const bool is_json = value && !value->is_text() && (admits(*value) || !admits(Json::trusted(text)));
    return is_json ? std::string(json) : grammar::json_string(text);
  }

  bool admits(const Json& value) const {
    try {
      return std::ranges::any_of(shapes_, [&](const Shape* shape) { return schema_.admits(*shape, value); });
    } catch (const InputError&) {
      return true;  // too large to check
    }
  }

  std::span<const Tool> tools_;
  Schema schema_;
  std::vector<std::string> odd_names_;  // which only the schema can tell from what follows them
  bool is_in_value_ = false;
  std::vector<const Shape*> shapes_;  // of the current value
  bool is_string_ = false;
  size_t value_start_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> CallReader::make(CallFormat format, std::span<const Tool> tools) {
  if (format == CallFormat::Xml) return std::make_unique<XmlCallReader>(tools);
  if (format == CallFormat::Gemma) return make_gemma_call_reader(tools);
  return std::make_unique<JsonCallReader>(format == CallFormat::Llama ? kLlamaCallOpening : kCallOpening, tools);
}

}  // namespace ridge
