#include "text/jinja/value.h"

#include <algorithm>

#include "base/utf8.h"

namespace ridge::jinja {
namespace {

constexpr size_t kMaxScannedEntries = 8;
constexpr size_t kDictEntryBytes = sizeof(Dict::Entry) + 48;

template <class T>
std::shared_ptr<T> share(T contents, size_t bytes) {
  struct Counted {
    Counted(T moved, size_t size) : allocation(sizeof(Counted) + size), value(std::move(moved)) {}
    Allocation allocation;
    T value;
  };
  const auto counted = std::make_shared<Counted>(std::move(contents), bytes);
  return {counted, &counted->value};
}

size_t hash_of(std::string_view text) {
  spend_on_scan(text);
  return std::hash<std::string_view>()(text);
}

// Equal values hash alike, so 1, 1.0 and true do.
size_t hash_of(const Value& value) {
  spend(1);
  if (value.is_text()) return hash_of(value.str());
  if (value.is_number()) return std::hash<double>()(value.real());
  size_t hash = 0;
  if (value.is_list()) {
    for (const Value& item : value.list()) hash = hash * 31 + hash_of(item);
  }
  return hash;
}

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
  Allocation allocation_{2 * sizeof(Function)};
};

}  // namespace

Value::Value(MarkedText text, Flavour flavour) : kind_(Kind::Text), flavour_(flavour) {
  const size_t bytes = text.size() + text.user_ranges().size_bytes();
  contents_ = share(std::move(text), bytes);
}

Value::Value(List items, Flavour flavour) : kind_(Kind::Sequence), flavour_(flavour) {
  set_depth_above(0);
  for (const Value& item : items) set_depth_above(item.depth_);
  const size_t bytes = items.capacity() * sizeof(Value);
  spend(items.size() / 4);
  contents_ = share(std::move(items), bytes);
}

Value::Value(Dict entries) : kind_(Kind::Dict) {
  set_depth_above(0);
  for (const auto& [key, value] : entries) set_depth_above(std::max(key.depth_, value.depth_));
  const size_t bytes = entries.size() * kDictEntryBytes;
  spend(entries.size());
  contents_ = share(std::move(entries), bytes);
}

Value::Value(std::shared_ptr<Object> object, int depth) : kind_(Kind::Object), contents_(std::move(object)) {
  set_depth_above(depth);
}

void Value::set_depth_above(int inner) {
  if (inner >= kMaxValueDepth) throw Failure("a value nests more than {} levels deep", kMaxValueDepth);
  depth_ = std::max(depth_, inner + 1);
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::None;
  return value;
}

Value Value::undefined(const char* name) {
  Value value;
  value.name_ = name;
  return value;
}

Value Value::trusted(std::string_view text) { return MarkedText::trusted(std::string(text)); }
Value Value::pair(const Value& first, const Value& second) { return {List{first, second}, Flavour::Tuple}; }

std::string_view Value::type_name() const {
  constexpr std::string_view kNames[] = {"undefined", "none", "bool", "int", "float", "str", "list", "dict"};
  return is_object() ? object().type_name() : is_tuple() ? "tuple" : kNames[static_cast<size_t>(kind_)];
}

bool Value::is_true() const {
  if (is_number()) return real() != 0;
  if (is_text()) return !text().empty();
  if (is_list()) return !list().empty() || flavour_ == Flavour::Generator;
  if (is_dict()) return dict().size() != 0;
  return is_object();
}

bool Value::is_same(const Value& other) const {
  return is_defined() && kind_ == other.kind_ && (contents_ ? contents_ == other.contents_ : *this == other);
}

void Value::fail_as(std::string_view expected) const {
  if (!is_defined() && name_) throw Failure("'{}' is undefined", name_);
  throw Failure("expected {}, not {}", expected, type_name());
}

int64_t Value::integer() const {
  if (!is_integer()) fail_as("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) fail_as("a number");
  return is_integer() ? static_cast<double>(integer_) : real_;
}

const MarkedText& Value::text() const {
  if (!is_text()) fail_as("a string");
  return *static_cast<const MarkedText*>(contents_.get());
}

const List& Value::list() const {
  if (!is_list()) fail_as("a list");
  return *static_cast<const List*>(contents_.get());
}

const Dict& Value::dict() const {
  if (!is_dict()) fail_as("a mapping");
  return *static_cast<const Dict*>(contents_.get());
}

Object& Value::object() const {
  if (!is_object()) fail_as("a function");
  return *static_cast<Object*>(contents_.get());
}

bool operator==(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  if (left.is_text()) {
    if (left.text().size() == right.text().size()) spend_on_scan(left.str());
    return left.str() == right.str();
  }
  if (left.is_list()) return left.is_tuple() == right.is_tuple() && left.list() == right.list();
  if (left.is_dict()) {
    return left.dict().size() == right.dict().size() && std::ranges::all_of(left.dict(), [&](const Dict::Entry& entry) {
             const Value* other = right.dict().find(entry.first);
             return other && *other == entry.second;
           });
  }
  return !left.is_object() || &left.object() == &right.object();
}

template <class Hash, class Matches>
size_t Dict::position_of(const Hash& hash, const Matches& matches) const {
  if (positions_by_hash_.empty()) return std::ranges::find_if(entries_, matches, &Entry::first) - entries_.begin();
  for (auto [slot, end] = positions_by_hash_.equal_range(hash()); slot != end; ++slot) {
    if (matches(entries_[slot->second].first)) return slot->second;
  }
  return size();
}

size_t Dict::position_of(const Value& key) const {
  return position_of([&] { return hash_of(key); }, [&](const Value& other) { return other == key; });
}

const Value* Dict::find(const Value& key) const {
  const size_t position = position_of(key);
  return position == size() ? nullptr : &entries_[position].second;
}

const Value* Dict::find(std::string_view key) const {
  const size_t position = position_of([&] { return hash_of(key); },
                                      [&](const Value& other) { return other.is_text() && other.str() == key; });
  return position == size() ? nullptr : &entries_[position].second;
}

void Dict::set(const Value& key, Value value) {
  if (const size_t position = position_of(key); position < size()) {
    entries_[position].second = std::move(value);
    return;
  }
  entries_.emplace_back(key, std::move(value));
  if (size() <= kMaxScannedEntries) return;
  require_memory(size(), kDictEntryBytes);
  for (size_t i = positions_by_hash_.size(); i < size(); ++i) positions_by_hash_.emplace(hash_of(entries_[i].first), i);
}

Items::Items(const Value& iterable) : list_(iterable) {
  if (!iterable.is_iterable()) iterable.fail_as("something to iterate over");
  if (!iterable.is_list()) {
    List items;
    if (iterable.is_dict()) {
      for (const auto& entry : iterable.dict()) items.push_back(entry.first);
    } else if (iterable.is_text()) {
      for (size_t begin = 0, end = 0; begin < iterable.text().size(); begin = end) {
        end = begin + unicode::decode(iterable.str(), begin).size;
        items.emplace_back(iterable.text().slice(begin, end));
      }
    }
    list_ = std::move(items);
  }
  spend(size() / 4);
}

const Value* Arguments::find(size_t position, std::string_view name) const {
  return position < positional.size() ? &positional[position] : named.find(name);
}

const Value& Arguments::required(size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  if (!value) throw Failure("the argument '{}' is missing", name);
  return *value;
}

Value Arguments::get(size_t position, std::string_view name, const Value& fallback) const {
  const Value* value = find(position, name);
  return value ? *value : fallback;
}

Arguments Arguments::after(size_t count) const {
  return {List(positional.begin() + std::min(count, positional.size()), positional.end()), named};
}

Value Object::call(const Arguments& /*arguments*/) { throw Failure("a {} cannot be called", type_name()); }

Value make_function(std::function<Value(const Arguments&)> body, int depth) {
  return Value(std::make_shared<Function>(std::move(body)), depth);
}

Value Namespace::attribute(std::string_view name) {
  const Value* member = name.starts_with('_') ? nullptr : members_.find(name);
  return member ? *member : Value();
}

void Namespace::set(const Value& name, Value value) {
  const size_t before = members_.size();
  members_.set(name, std::move(value));
  allocation_.grow((members_.size() - before) * kDictEntryBytes);
}

void TextBuilder::add(std::string_view text, bool is_from_user) {
  const size_t ranges = text_.user_ranges().size_bytes();
  text_.append(text, is_from_user);
  allocation_.grow(text.size() + text_.user_ranges().size_bytes() - ranges);
}

void TextBuilder::add(const MarkedText& text, size_t begin, size_t end) {
  const size_t ranges = text_.user_ranges().size_bytes();
  require_memory(end - begin, 1);
  text_.append(text, begin, end);
  allocation_.grow(end - begin + text_.user_ranges().size_bytes() - ranges);
}

void TextBuilder::add_repeated(const MarkedText& text, int64_t count) {
  if (text.empty() || count <= 0) return;
  require_memory(count, text.size());
  for (int64_t i = 0; i < count; ++i) add(text);
}

void TextBuilder::add_spaces(int64_t count) { add_repeated(MarkedText::trusted(" "), count); }

}  // namespace ridge::jinja
