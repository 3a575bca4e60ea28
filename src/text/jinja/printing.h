#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as text, spelt as Python spells them.
namespace ridge::jinja {

// str(value)
void print(TextBuilder& out, const Value& value);
Value to_text(const Value& value);

// repr(value)
MarkedText to_repr(const Value& value);
// pprint.pformat(value)
MarkedText to_pretty_repr(const Value& value);

// The options of json.dumps.
struct JsonStyle {
  bool is_ascii = false;
  bool sorts_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator;
  MarkedText key_separator;
};

MarkedText to_json(const Value& value, const JsonStyle& style);

}  // namespace ridge::jinja
