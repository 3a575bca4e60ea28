// Reads <function=N><parameter=K>V</parameter></function>, in any XmlTags.

#include "text/grammar/characters.h"
#include "text/reply/call_reader.h"

namespace ridge {
namespace {

using grammar::Json;
using grammar::Shape;
using grammar::Spelling;

// Values are bare text, so only the schema tells "7" from 7. A string streams; other values are read once whole.
class XmlCallReader final : public CallReader {
 public:
  XmlCallReader(const XmlTags& tags, DeclaredTools tools)
      : tags_(tags), tools_(tools), name_ends_{tags.after_name[0], '\n'} {}

  Status read(std::string_view text) override {
    if (Cursor cursor{text}; !tool_ && !read_head(cursor)) return failure_of(cursor);
    while (true) {
      if (is_in_value_ && !read_value(text)) return Status::Unfinished;
      Cursor cursor{text, position_};
      if (cursor.take_after_space(tags_.function_closing) || cursor.take_after_space(tags_.closing)) {
        arguments_ += '}';
        position_ = cursor.position;
        return Status::Complete;
      }
      if (!read_name(cursor)) return failure_of(cursor);
    }
  }

  std::unique_ptr<CallReader> read_ending(Cursor& cursor) const override {
    cursor.take_after_space(tags_.closing);
    return nullptr;
  }

 private:
  bool sees_next_tag(Cursor& cursor) const {
    cursor.skip(kWhiteSpace);
    return std::ranges::any_of(tags_.after_value(), [&](std::string_view tag) { return cursor.sees(tag); });
  }

  bool read_head(Cursor& cursor) {
    cursor.take(tags_.opening);
    if (!cursor.take_after_space(tags_.function_opening)) return false;
    const auto tool = std::ranges::find_if(
        tools_, [&](const Tool& known) { return cursor.take(std::string(known.name).append(tags_.after_name)); });
    if (tool == tools_.end() || !sees_next_tag(cursor)) return false;
    tool_ = &*tool;
    odd_names_ = tool->schema().names_holding(name_ends_);
    arguments_ = "{";
    position_ = cursor.position;
    return true;
  }

  bool read_name(Cursor& cursor) {
    if (!cursor.take_after_space(tags_.parameter_opening)) return false;
    const auto odd = std::ranges::find_if(
        odd_names_, [&](std::string name) { return cursor.sees(name.append(tags_.after_name).append(tags_.padding)); });
    const std::string_view name = odd != odd_names_.end() && cursor.take(*odd) ? *odd : cursor.take_until(name_ends_);
    if (cursor.is_starved || !cursor.take(tags_.after_name) || (!cursor.take(tags_.padding) && cursor.is_starved))
      return false;
    shapes_.clear();
    const grammar::Schema& schema = tool_->schema();
    for (const Shape& object : schema.shapes(schema.root())) {
      if (!(object.types & grammar::kObject) || (!object.find(name) && !object.invites_others)) continue;
      for (const Shape& shape : schema.shapes(object.schema_of(name))) shapes_.push_back(&shape);
    }
    if (shapes_.empty()) shapes_.push_back(schema.shapes(grammar::kAnySchema).data());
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
      cursor.take(tags_.padding);
      is_in_value_ = !cursor.take(tags_.parameter_closing) || !sees_next_tag(cursor);
      if (!is_in_value_ || cursor.is_starved) break;
    }
    if (is_string_) arguments_ += spelt(text.substr(position_, end - position_), Spelling::Escaped);
    position_ = is_in_value_ ? end : cursor.position;
    if (!is_in_value_) arguments_ += is_string_ ? "\"" : typed(text.substr(value_start_, end - value_start_));
    return !is_in_value_;
  }

  // Reads the text as JSON if the schema accepts that value, or if it would not accept the string either.
  std::string typed(std::string_view text) const {
    const size_t first = std::min(text.find_first_not_of(kWhiteSpace), text.size());
    const std::string_view json = in_json_spelling(text.substr(first, text.find_last_not_of(kWhiteSpace) + 1 - first));
    const std::optional<Json> value = grammar::read_json(json, kDeepestArguments - 1);
    const bool is_json = value && !value->is_text() && (admits(*value) || !admits(Json::trusted(text)));
    return is_json ? std::string(json) : grammar::json_string(text);
  }

  bool admits(const Json& value) const {
    try {
      const grammar::Schema& schema = tool_->schema();
      return std::ranges::any_of(shapes_, [&](const Shape* shape) { return schema.admits(*shape, value); });
    } catch (const InputError&) {
      return true;  // too large to check
    }
  }

  const XmlTags& tags_;
  DeclaredTools tools_;
  std::string name_ends_;               // the bytes that end an ordinary name
  std::vector<std::string> odd_names_;  // names that look like syntax, known only from the schema
  bool is_in_value_ = false;
  std::vector<const Shape*> shapes_;  // of the current value
  bool is_string_ = false;
  size_t value_start_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> make_xml_call_reader(const XmlTags& tags, DeclaredTools tools) {
  return std::make_unique<XmlCallReader>(tags, tools);
}

}  // namespace ridge
