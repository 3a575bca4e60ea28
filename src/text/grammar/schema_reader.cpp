// Turns a JSON Schema into unions of shapes: references and allOf are flattened, anyOf and oneOf multiplied out.

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>

#include "base/printable.h"
#include "text/grammar/json_pointer.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema.h"

namespace ridge::grammar {
namespace {

constexpr size_t kMaxSchemaBytes = 1 << 20;
constexpr size_t kMaxShapes = 20'000;
constexpr size_t kMaxProperties = 5000;
constexpr size_t kMaxConjunction = 256;
constexpr uint64_t kWorkOfPatterns = 100;  // for each step that the rest of the schema may take

constexpr std::string_view kUnenforced[] = {"if",
                                            "contains",
                                            "patternProperties",
                                            "dependencies",
                                            "dependentRequired",
                                            "dependentSchemas",
                                            "unevaluatedItems",
                                            "unevaluatedProperties",
                                            "$dynamicRef",
                                            "$recursiveRef"};

constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
    {"string", kString}, {"array", kArray},     {"object", kObject}};

// Schemas that a value must all meet. They point into the document.
using Conjunction = std::vector<const Json*>;

enum class Rigour { Exact, Tolerant, Lenient };

bool is_false(const Json& value) { return type_of(value) == kBoolean && !value.is_true(); }

}  // namespace

class SchemaReader {
 public:
  static Schema read(std::string_view text, Rigour rigour, uint64_t most_work) {
    if (text.size() > kMaxSchemaBytes) {
      throw InputError("the schema is larger than {}; shorten it", format_bytes(kMaxSchemaBytes));
    }
    const std::optional<Json> document = read_json(text);
    if (!document) throw InputError("the schema cannot be read as JSON; correct it");
    return SchemaReader(*document, rigour).read_parts(most_work);
  }

 private:
  SchemaReader(const Json& document, Rigour rigour) : document_(document), rigour_(rigour) {}

  Schema read_parts(uint64_t most_work) && {
    schema_.allowance_ = most_work;
    schema_.patterns_.renew_allowance(std::min(kMaxWork, kWorkOfPatterns * most_work));
    schema_.root_ = id_of({&document_});
    for (size_t id = 1; id < conjunctions_.size(); ++id) {
      std::vector<Shape> shapes;
      choices_.emplace_back();
      expand({.pending = conjunctions_[id]}, shapes);
      schema_.parts_.push_back(std::move(shapes));
    }
    if (choices_may_overlap()) cannot_enforce("oneOf", ", whose branches may overlap,");
    schema_.patterns_ = {};
    schema_.compiled_.clear();
    schema_.renew_allowance();
    return std::move(schema_);
  }

  // The branch taken at each oneOf.
  using Choices = std::map<const Json*, const Json*>;

  struct Path {
    Conjunction pending;
    Conjunction met;
    std::vector<std::pair<const Json*, bool>> unions;  // lists of branches not yet chosen from; true for oneOf
    Choices choices;
  };

  bool refuses_mistakes() const { return rigour_ != Rigour::Lenient; }

  void cannot_enforce(std::string_view keyword, std::string_view detail = "") {
    if (rigour_ == Rigour::Exact) {
      throw InputError(R"(the schema's "{}"{} cannot be enforced; leave it out, or do not ask for "strict")", keyword,
                       detail);
    }
    schema_.passed_over_.emplace(keyword);
  }

  // Null if absent or of another type.
  const Json* keyword(const Json& schema, std::string_view name, Types types) const {
    const Json* value = member(schema, name);
    if (!value || type_of(*value) & types) return value;
    if (refuses_mistakes()) throw InputError("the schema's \"{}\" has the wrong type; correct it", name);
    return nullptr;
  }

  const Json* subschema(const Json& schema, std::string_view name) const {
    return keyword(schema, name, kObject | kBoolean);
  }

  SchemaId id_of(Conjunction all) {
    std::erase(all, nullptr);
    if (all.empty()) return kAnySchema;
    const auto [entry, is_new] = ids_.try_emplace(all, conjunctions_.size());
    if (is_new) conjunctions_.push_back(std::move(all));
    return entry->second;
  }

  const Json* resolve(std::string_view reference) {
    const bool is_pointer = reference == "#" || reference.starts_with("#/");
    const Json* at = is_pointer ? follow_pointer(document_, reference.substr(1)) : nullptr;
    if (!at && is_pointer && refuses_mistakes()) {
      throw InputError("the schema refers to {}, which is not in it; use a reference such as #/$defs/name",
                       printable(reference));
    }
    if (!at) cannot_enforce("$ref", " to " + printable(reference));
    return at;
  }

  // False if no value can meet the path.
  bool flatten(Path& path) {
    for (size_t i = 0; i < path.pending.size(); ++i) {
      schema_.spend();
      const Json& schema = *path.pending[i];
      if (is_false(schema)) return false;
      if (refuses_mistakes() && !(type_of(schema) & (kObject | kBoolean))) {
        throw InputError("a part of the schema is not an object; correct it");
      }
      if (std::ranges::count(path.met, &schema) != 0) continue;
      if (path.met.size() == kMaxConjunction) throw InputError("the schema combines too many parts; simplify it");
      path.met.push_back(&schema);
      if (const Json* barred = subschema(schema, "not"); barred && !is_false(*barred)) {
        if (!barred->is_dict() || barred->dict().size() == 0) return false;
        cannot_enforce("not");
      }
      if (const Json* reference = keyword(schema, "$ref", kString)) {
        if (const Json* target = resolve(reference->str())) path.pending.push_back(target);
      }
      if (const Json* parts = keyword(schema, "allOf", kArray)) {
        for (const Json& part : parts->list()) path.pending.push_back(&part);
      }
      if (const Json* branches = keyword(schema, "anyOf", kArray)) path.unions.emplace_back(branches, false);
      if (const Json* branches = keyword(schema, "oneOf", kArray)) path.unions.emplace_back(branches, true);
    }
    return true;
  }

  void expand(Path path, std::vector<Shape>& shapes) {
    if (!flatten(path)) return;
    if (path.unions.empty()) {
      if (++shape_count_ > kMaxShapes) throw InputError("the schema has more than {} parts; simplify it", kMaxShapes);
      shapes.push_back(shape_of(path.met));
      choices_.back().push_back(std::move(path.choices));
      return;
    }
    const auto [branches, is_exclusive] = path.unions.back();
    path.unions.pop_back();
    for (const Json& branch : branches->list()) {
      path.pending = {&branch};
      if (is_exclusive) path.choices[branches] = &branch;
      expand(path, shapes);
    }
  }

  Shape shape_of(const Conjunction& all) {
    Shape shape;
    for (const Json* schema : all) {
      for (const std::string_view name : kUnenforced) {
        if (member(*schema, name)) cannot_enforce(name);
      }
      read_types(*schema, shape);
      read_values(*schema, shape);
      read_number(*schema, shape.number);
      read_string(*schema, shape);
      read_count(*schema, "minItems", "maxItems", shape.item_count);
      read_count(*schema, "minProperties", "maxProperties", shape.property_count);
    }
    if (shape.types & kArray) read_array(all, shape);
    if (shape.types & kObject) read_object(all, shape);
    return shape;
  }

  void read_types(const Json& schema, Shape& shape) const {
    const Json* given = keyword(schema, "type", kString | kArray);
    if (!given) return;
    Types types = 0;
    for (const Json& name : given->is_list() ? given->list() : jinja::List{*given}) {
      const auto* known = std::ranges::find_if(
          kTypeNames, [&](const auto& entry) { return name.is_text() && entry.first == name.str(); });
      if (known == std::end(kTypeNames) && refuses_mistakes()) {
        throw InputError("the schema's type {} is not one of JSON's; correct it", printable(write_json(name)));
      }
      types |= known == std::end(kTypeNames) ? kAllTypes : known->second;
    }
    // OpenAPI's way to allow null, which JSON Schema does not know.
    if (const Json* nullable = member(schema, "nullable"); !refuses_mistakes() && nullable && nullable->is_true())
      types |= kNull;
    shape.types &= types;
  }

  void read_values(const Json& schema, Shape& shape) const {
    const auto keep_only = [&](const jinja::List& listed) {
      const Shape filter{.values = listed};
      schema_.spend(listed.size());
      if (shape.values) std::erase_if(*shape.values, [&](const Json& value) { return !schema_.admits(filter, value); });
      if (!shape.values) shape.values = listed;
    };
    if (const Json* value = member(schema, "const")) keep_only({*value});
    if (const Json* listed = keyword(schema, "enum", kArray)) keep_only(listed->list());
  }

  // `sign` is 1 for a lower bound and -1 for an upper one.
  void read_bound(const Json& schema, std::string_view name, std::string_view exclusive_name, int sign,
                  std::optional<Bound>& bound) const {
    const auto tighten = [&](long double value, bool is_exclusive) {
      const bool is_tighter = !bound || sign * value > sign * bound->value || (value == bound->value && is_exclusive);
      if (is_tighter) bound = {value, is_exclusive};
    };
    const Json* exclusive = keyword(schema, exclusive_name, kNumber | kBoolean);
    const bool is_flag = exclusive && type_of(*exclusive) == kBoolean;  // as in draft 4
    if (exclusive && !is_flag) tighten(*number_in(*exclusive), true);
    if (const Json* value = keyword(schema, name, kNumber))
      tighten(*number_in(*value), is_flag && exclusive->is_true());
  }

  void read_number(const Json& schema, NumberLimits& limits) {
    read_bound(schema, "minimum", "exclusiveMinimum", 1, limits.low);
    read_bound(schema, "maximum", "exclusiveMaximum", -1, limits.high);
    const Json* given = keyword(schema, "multipleOf", kNumber);
    if (!given) return;
    const long double divisor = *number_in(*given);
    const bool is_small = type_of(*given) == kInteger && divisor >= 1 && divisor <= kMaxMultiple;
    const uint32_t multiple = is_small ? std::lcm(std::max(limits.multiple, 1U), static_cast<uint32_t>(divisor)) : 0;
    if (multiple == 0 || multiple > kMaxMultiple) return cannot_enforce("multipleOf", " of " + write_json(*given));
    limits.multiple = multiple;
  }

  void read_count(const Json& schema, std::string_view least, std::string_view most, Count& count) const {
    const auto read = [&](std::string_view name, uint32_t absent) {
      const Json* value = keyword(schema, name, kInteger);
      return value ? static_cast<uint32_t>(std::clamp<long double>(*number_in(*value), 0, kUnbounded)) : absent;
    };
    count = {std::max(count.least, read(least, 0)), std::min(count.most, read(most, kUnbounded))};
  }

  bool can_follow(const std::string& pattern) const {
    try {
      return schema_.compiled(pattern).has_value();
    } catch (const TooIntricate&) {
      return false;
    }
  }

  void read_string(const Json& schema, Shape& shape) {
    read_count(schema, "minLength", "maxLength", shape.length);
    if (const Json* pattern = keyword(schema, "pattern", kString)) {
      if (can_follow(pattern->str())) {
        shape.patterns.push_back(pattern->str());
      } else {
        cannot_enforce("pattern", " " + printable(pattern->str()));
      }
    }
    if (const Json* format = keyword(schema, "format", kString)) {
      if (std::string pattern = pattern_of_format(format->str()); !pattern.empty()) {
        shape.patterns.push_back(std::move(pattern));
      }
    }
  }

  void read_array(const Conjunction& all, Shape& shape) {
    std::vector<const jinja::List*> leading;
    Conjunction rest;
    size_t longest = 0;
    for (const Json* schema : all) {
      const Json* items = keyword(*schema, "items", kObject | kBoolean | kArray);
      const bool is_old_tuple = items && items->is_list();
      const Json* listed = is_old_tuple ? items : keyword(*schema, "prefixItems", kArray);
      leading.push_back(listed ? &listed->list() : nullptr);
      rest.push_back(is_old_tuple ? subschema(*schema, "additionalItems") : items);
      longest = std::max(longest, listed ? listed->list().size() : 0);
      const Json* unique = keyword(*schema, "uniqueItems", kBoolean);
      if (unique && unique->is_true() && shape.item_count.most > 1) cannot_enforce("uniqueItems");
    }
    for (size_t index = 0; index < longest; ++index) {
      Conjunction item = rest;
      for (size_t i = 0; i < all.size(); ++i) {
        schema_.spend();
        if (leading[i] && index < leading[i]->size()) item[i] = &(*leading[i])[index];
      }
      shape.leading_items.push_back(id_of(std::move(item)));
    }
    shape.items = id_of(std::move(rest));
  }

  void read_object(const Conjunction& all, Shape& shape) {
    Conjunction listings, others, names;
    std::vector<std::string_view> order;
    std::unordered_set<std::string_view> required, seen;
    bool asks_for_others = false;
    for (const Json* schema : all) {
      const bool has_patterns = member(*schema, "patternProperties") != nullptr;
      listings.push_back(keyword(*schema, "properties", kObject));
      others.push_back(has_patterns ? nullptr : subschema(*schema, "additionalProperties"));
      names.push_back(subschema(*schema, "propertyNames"));
      asks_for_others |= has_patterns || others.back() != nullptr;
      if (!listings.back()) continue;
      for (const auto& entry : listings.back()->dict()) order.push_back(entry.first.str());
    }
    shape.invites_others = asks_for_others || order.empty();
    for (const Json* schema : all) {
      const Json* listed = keyword(*schema, "required", kArray);
      for (size_t i = 0; listed && i < listed->list().size(); ++i) {
        if (listed->list()[i].is_text()) required.insert(order.emplace_back(listed->list()[i].str()));
      }
    }
    for (const std::string_view name : order) {
      if (!seen.insert(name).second) continue;
      Conjunction value = others;
      for (size_t i = 0; i < all.size(); ++i) {
        schema_.spend();
        if (const Json* own = listings[i] ? member(*listings[i], name) : nullptr) value[i] = own;
      }
      shape.properties.push_back({std::string(name), id_of(std::move(value)), required.contains(name)});
    }
    if (seen.size() > kMaxProperties)
      throw InputError("the schema lists over {} properties; list fewer", kMaxProperties);
    shape.invites_others |= shape.property_count.least > seen.size();
    shape.other_values = id_of(std::move(others));
    shape.names = id_of(std::move(names));
    // Unlisted names may repeat, so together they count as one.
    if (shape.property_count.least > seen.size() + 1) {
      cannot_enforce("minProperties");
      shape.property_count.least = 0;
    }
  }

  // oneOf is treated as anyOf, which is right only if no branch accepts a value written for another.
  bool choices_may_overlap() const {
    try {
      for (SchemaId id = 1; id < schema_.size(); ++id) {
        if (choices_may_overlap(id)) return true;
      }
      return false;
    } catch (const TooIntricate&) {
      return true;
    }
  }

  bool choices_may_overlap(SchemaId id) const {
    const std::vector<Shape>& shapes = schema_.shapes(id);
    const std::vector<Choices>& choices = choices_[id];
    for (size_t a = 0; a < shapes.size(); ++a) {
      for (size_t b = 0; b < shapes.size() && !choices[a].empty(); ++b) {
        schema_.spend();
        const bool are_rivals = std::ranges::any_of(choices[a], [&](const auto& choice) {
          const auto other = choices[b].find(choice.first);
          return other != choices[b].end() && other->second != choice.second;
        });
        if (are_rivals && schema_.may_admit(shapes[b], shapes[a], 0)) return true;
      }
    }
    return false;
  }

  const Json& document_;
  Rigour rigour_;
  Schema schema_;
  std::map<Conjunction, SchemaId> ids_;
  std::vector<Conjunction> conjunctions_{1};      // by id
  std::vector<std::vector<Choices>> choices_{1};  // by id and shape
  size_t shape_count_ = 0;
};

Schema Schema::exact(std::string_view text, uint64_t most_work) {
  return SchemaReader::read(text, Rigour::Exact, most_work);
}
Schema Schema::tolerant(std::string_view text) { return SchemaReader::read(text, Rigour::Tolerant, kMaxWork); }

Schema Schema::lenient(std::string_view text) {
  Schema any;
  try {
    return text.empty() ? any : SchemaReader::read(text, Rigour::Lenient, work_for_tool(text));
  } catch (const InputError&) {
    any.passed_over_.emplace(kWholeSchema);
    return any;
  }
}

}  // namespace ridge::grammar
