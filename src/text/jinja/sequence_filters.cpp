// Jinja's filters for lists and dicts.

#include <algorithm>
#include <optional>
#include <random>

#include "text/jinja/builtins.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using Flavour = Value::Flavour;

// Follows a filter's `attribute` argument, such as "function.name" or "items.0". None selects the item itself.
class Path {
 public:
  explicit Path(const Value& attribute, Value fallback = Value::none()) : fallback_(std::move(fallback)) {
    if (attribute.is_text()) {
      for (const Value& part : split(attribute.text(), Value::trusted("."), -1, Side::Left)) {
        const auto index = parse_integer(part.str(), 10);
        keys_.push_back(index && *index >= 0 ? Value(*index) : part);
      }
    } else if (!attribute.is_none()) {
      keys_.push_back(attribute);
    }
  }

  Value follow(Value item) const {
    spend(1 + keys_.size());
    for (const Value& key : keys_) {
      item = get_item(item, key);
      if (!item.is_defined() && !fallback_.is_none()) item = fallback_;
    }
    return item;
  }

  // What the item is ordered or grouped by.
  Value key_of(const Value& item, bool heeds_case) const {
    const Value key = follow(item);
    return key.is_text() && !heeds_case ? to_lower(key.text()) : key;
  }

 private:
  List keys_;
  Value fallback_;
};

struct Keyed {
  Value key;
  Value item;
};

std::vector<Keyed> sorted_by(const Items& items, const std::function<Value(const Value&)>& key_of, bool is_reversed) {
  require_memory(items.size(), 2 * sizeof(Keyed));
  std::vector<Keyed> rows;
  for (const Value& item : items) rows.push_back({key_of(item), item});
  std::stable_sort(rows.begin(), rows.end(), [&](const Keyed& left, const Keyed& right) {
    return is_reversed ? compare(right.key, left.key) < 0 : compare(left.key, right.key) < 0;
  });
  return rows;
}

List without_keys(const std::vector<Keyed>& rows) {
  List items;
  for (const Keyed& row : rows) items.push_back(row.item);
  return items;
}

Value length(const Value& value, const Arguments& /*arguments*/) { return length_of(value); }
Value list(const Value& value, const Arguments& /*arguments*/) { return Items(value).list(); }

template <int Index>
Value item_at(const Value& value, const Arguments& /*arguments*/) {
  return element_of(value.is_text() || value.is_list() ? value : Items(value).list(), Index);
}

Value random_item(const Value& value, const Arguments& /*arguments*/) {
  thread_local std::minstd_rand generator(std::random_device{}());
  return length_of(value) == 0 ? Value() : element_of(value, generator() % length_of(value));
}

Value pairs(const Value& value, const Arguments& /*arguments*/) {
  List result;
  if (value.is_defined()) {
    for (const auto& [key, item] : value.dict()) result.push_back(Value::pair(key, item));
  }
  return {std::move(result), Flavour::Generator};
}

Value reversed(const Value& value, const Arguments& /*arguments*/) {
  if (value.is_text()) return slice_of(value, Value::none(), Value::none(), -1);
  const Items items(value);
  return {List(items.list().rbegin(), items.list().rend()), Flavour::Generator};
}

Value joined(const Value& value, const Arguments& arguments) {
  const Path path(arguments.get(1, "attribute"));
  List parts;
  for (const Value& item : Items(value)) parts.push_back(path.follow(item));
  return join(parts, to_text(arguments.get(0, "d", MarkedText())).text());
}

Value sum(const Value& value, const Arguments& arguments) {
  const Path path(arguments.get(0, "attribute"));
  Value total = arguments.get(1, "start", 0);
  for (const Value& item : Items(value)) total = apply(Operator::Add, total, path.follow(item));
  return total;
}

template <Operator Beats>
Value extreme(const Value& value, const Arguments& arguments) {
  const bool heeds_case = arguments.get(0, "case_sensitive").is_true();
  const Path path(arguments.get(1, "attribute"));
  std::optional<Keyed> best;
  for (const Value& item : Items(value)) {
    const Value key = path.key_of(item, heeds_case);
    if (!best || apply(Beats, key, best->key).is_true()) best = {key, item};
  }
  return best ? best->item : Value();
}

Value unique(const Value& value, const Arguments& arguments) {
  const bool heeds_case = arguments.get(0, "case_sensitive").is_true();
  const Path path(arguments.get(1, "attribute"));
  Dict seen;
  List kept;
  for (const Value& item : Items(value)) {
    seen.set(path.key_of(item, heeds_case), true);
    if (seen.size() > kept.size()) kept.push_back(item);
  }
  return {std::move(kept), Flavour::Generator};
}

Value sort(const Value& value, const Arguments& arguments) {
  const bool heeds_case = arguments.get(1, "case_sensitive").is_true();
  const Value names = arguments.get(2, "attribute");
  std::vector<Path> paths;
  for (const Value& name : names.is_text() ? split(names.text(), Value::trusted(","), -1, Side::Left) : List{names}) {
    paths.emplace_back(name);
  }
  const auto key_of = [&](const Value& item) {
    List keys;
    for (const Path& path : paths) keys.push_back(path.key_of(item, heeds_case));
    return Value(std::move(keys));
  };
  return without_keys(sorted_by(Items(value), key_of, arguments.get(0, "reverse").is_true()));
}

Value sort_dict(const Value& value, const Arguments& arguments) {
  if (!value.is_dict()) value.fail_as("a mapping");
  const bool heeds_case = arguments.get(0, "case_sensitive").is_true();
  const Path path(arguments.get(1, "by") == Value::trusted("value") ? 1 : 0);
  const auto key_of = [&](const Value& pair) { return path.key_of(pair, heeds_case); };
  return without_keys(sorted_by(Items(pairs(value, {})), key_of, arguments.get(2, "reverse").is_true()));
}

Value group(const Value& value, const Arguments& arguments) {
  const Path path(arguments.required(0, "attribute"), arguments.get(1, "default"));
  const bool heeds_case = arguments.get(2, "case_sensitive").is_true();
  const auto rows = sorted_by(Items(value), [&](const Value& item) { return path.key_of(item, heeds_case); }, false);
  List groups, members;
  for (size_t i = 0; i < rows.size(); ++i) {
    members.push_back(rows[i].item);
    if (i + 1 < rows.size() && rows[i + 1].key == rows[i].key) continue;
    const Value name = path.follow(members.front());
    groups.emplace_back(List{name, std::exchange(members, {})}, Flavour::Group);
  }
  return groups;
}

size_t part_count(const Value& count) {
  if (count.integer() <= 0) throw Failure("a number of parts is not positive");
  require_memory(count.integer(), sizeof(Value));
  return count.integer();
}

Value batch(const Value& value, const Arguments& arguments) {
  const size_t size = part_count(arguments.required(0, "linecount"));
  const Value fill = arguments.get(1, "fill_with");
  const Items items(value);
  List batches;
  for (size_t begin = 0; begin < items.size(); begin += size) {
    List part(items.begin() + begin, items.begin() + std::min(begin + size, items.size()));
    if (!fill.is_none()) part.resize(size, fill);
    batches.emplace_back(std::move(part));
  }
  return {std::move(batches), Flavour::Generator};
}

Value slices(const Value& value, const Arguments& arguments) {
  const size_t count = part_count(arguments.required(0, "slices"));
  const Value fill = arguments.get(1, "fill_with");
  const Items items(value);
  List parts;
  auto next = items.begin();
  for (size_t i = 0; i < count; ++i) {
    const bool is_long = i < items.size() % count;
    List part(next, next + items.size() / count + (is_long ? 1 : 0));
    next += std::ssize(part);
    if (!is_long && !fill.is_none()) part.push_back(fill);
    parts.emplace_back(std::move(part));
  }
  return {std::move(parts), Flavour::Generator};
}

// Map and the selecting filters take anything false as empty.
Items items_if_any(const Value& value) { return Items(value.is_true() ? value : Value()); }

Value map(const Value& value, const Arguments& arguments) {
  const Nesting nesting;
  List results;
  if (arguments.positional.empty()) {
    const Path path(arguments.required(0, "attribute"), arguments.get(1, "default"));
    for (const Value& item : items_if_any(value)) results.push_back(path.follow(item));
  } else {
    const Arguments rest = arguments.after(1);
    for (const Value& item : items_if_any(value))
      results.push_back(apply_filter(arguments.positional[0].str(), item, rest));
  }
  return {std::move(results), Flavour::Generator};
}

template <bool Keeps, bool HasAttribute>
Value choose(const Value& value, const Arguments& arguments) {
  constexpr size_t kTestPosition = HasAttribute ? 1 : 0;
  const Path path(HasAttribute ? arguments.required(0, "attribute") : Value::none());
  const Value* test = arguments.find(kTestPosition, "");
  const Arguments rest = arguments.after(kTestPosition + 1);
  List chosen;
  for (const Value& item : items_if_any(value)) {
    const Value subject = path.follow(item);
    if ((test ? apply_test(test->str(), subject, rest) : subject.is_true()) == Keeps) chosen.push_back(item);
  }
  return {std::move(chosen), Flavour::Generator};
}

}  // namespace

const BuiltinTable& sequence_filters() {
  static const BuiltinTable kFilters = {
      {"batch", batch},
      {"count", length},
      {"dictsort", sort_dict},
      {"first", item_at<0>},
      {"groupby", group},
      {"items", pairs},
      {"join", joined},
      {"last", item_at<-1>},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<Operator::Greater>},
      {"min", extreme<Operator::Less>},
      {"random", random_item},
      {"reject", choose<false, false>},
      {"rejectattr", choose<false, true>},
      {"reverse", reversed},
      {"select", choose<true, false>},
      {"selectattr", choose<true, true>},
      {"slice", slices},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return kFilters;
}

}  // namespace ridge::jinja
