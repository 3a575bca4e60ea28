// JSON Schemas, in the simplified form that the grammar enforces.

#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/numbers.h"
#include "text/jinja/json.h"

namespace ridge::grammar {

using Json = jinja::Value;

// Empty if the text is not JSON.
std::optional<Json> read_json(std::string_view text, int max_depth = jinja::kDefaultJsonDepth);
std::string write_json(const Json& value);
// Empty if the value is not a number.
std::optional<long double> number_in(const Json& value);

using SchemaId = uint32_t;
inline constexpr SchemaId kAnySchema = 0;

// Bits for JSON's types.
using Types = uint8_t;
inline constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction, kAllTypes = 127;

Types type_of(const Json& value);

struct Property {
  std::string name;
  SchemaId schema = kAnySchema;
  bool is_required = false;
};

// A schema without references or combinators. Each limit applies only to values of its own type.
struct Shape {
  Types types = kAllTypes;
  std::optional<std::vector<Json>> values;  // enum and const

  NumberLimits number;

  Count length;
  std::vector<std::string> patterns;

  std::vector<SchemaId> leading_items;
  SchemaId items = kAnySchema;
  Count item_count;

  std::vector<Property> properties;
  SchemaId other_values = kAnySchema;
  SchemaId names = kAnySchema;
  Count property_count;
  // Unlisted properties are valid unless barred, but are written only if the schema lists none or asks for them.
  bool invites_others = true;

  const Property* find(std::string_view name) const;
  SchemaId schema_of(std::string_view name) const;
  SchemaId schema_of_item(size_t index) const { return index < leading_items.size() ? leading_items[index] : items; }
};

// Listed among the skipped keywords when none of a tool's schema is enforced.
inline constexpr std::string_view kWholeSchema = "a tool's parameters";

// A JSON Schema and all that it refers to, each part as a union of shapes.
class Schema {
 public:
  // Throws InputError if the schema is malformed or has a keyword that cannot be enforced.
  static Schema exact(std::string_view text, uint64_t most_work = kMaxWork);
  // Throws InputError if the schema is malformed, and skips what cannot be enforced.
  static Schema tolerant(std::string_view text);
  // Skips everything that exact() refuses.
  static Schema lenient(std::string_view text);

  // A request may declare thousands of tools, so each schema may expand only in proportion to its size.
  static uint64_t work_for_tool(std::string_view text) { return std::min(kMaxWork, 2000 + 8 * uint64_t{text.size()}); }

  // The keywords that are not enforced.
  const std::set<std::string>& passed_over() const { return passed_over_; }

  SchemaId root() const { return root_; }
  SchemaId size() const { return static_cast<SchemaId>(parts_.size()); }
  const std::vector<Shape>& shapes(SchemaId id) const { return parts_[id]; }

  // The names of properties, at any depth, that hold one of those bytes. Each comes before its own prefixes.
  std::vector<std::string> names_holding(std::string_view bytes) const;

  // The checks below throw TooIntricate once they have used up the allowance.
  void renew_allowance(uint64_t steps = kMaxWork) const;
  bool admits(SchemaId id, const Json& value) const;
  bool admits(const Shape& shape, const Json& value) const;
  // Whether a value from the shape's own `values` meets its other limits.
  bool fits(const Shape& shape, const Json& value) const;

 private:
  friend class SchemaReader;

  std::optional<Term> compiled(const std::string& pattern) const;
  bool fits_object(const Shape& shape, const jinja::Dict& members) const;
  bool fits_string(const Shape& shape, const std::string& text) const;
  // False only if `judge` certainly rejects every value that the model could write for `written`.
  bool may_admit(const Shape& judge, const Shape& written, int depth) const;
  bool may_admit(SchemaId judge, SchemaId written, int depth) const;
  void spend(uint64_t steps = 1) const;

  std::vector<std::vector<Shape>> parts_{{Shape{}}};
  SchemaId root_ = kAnySchema;
  std::set<std::string> passed_over_;
  mutable Terms patterns_;
  mutable std::map<std::string, std::optional<Term>> compiled_;
  mutable uint64_t allowance_ = kMaxWork;
};

}  // namespace ridge::grammar
