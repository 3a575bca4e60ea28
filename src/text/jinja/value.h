// The values that a template computes with.

#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace ridge::jinja {

class Dict;
class Object;
class Value;
using List = std::vector<Value>;

// A Python value. Copies share their contents, which never change: the sandbox allows that only for Objects.
class Value {
 public:
  enum class Kind : uint8_t { Undefined, None, Bool, Integer, Real, Text, Sequence, Dict, Object };
  // Python types that differ from str or list only in small ways.
  enum class Flavour : uint8_t { Plain, Markup, Tuple, Group, Generator, Keys, Values, Items };

  Value() = default;
  template <std::integral T>
  Value(T number) : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer), integer_(static_cast<int64_t>(number)) {}
  Value(double number) : kind_(Kind::Real), real_(number) {}
  Value(MarkedText text, Flavour flavour = Flavour::Plain);
  Value(List items, Flavour flavour = Flavour::Plain);
  Value(Dict entries);
  // `depth` is that of the deepest value that the object keeps alive.
  explicit Value(std::shared_ptr<Object> object, int depth = 0);

  static Value none();
  // The name, for messages, must outlive the value.
  static Value undefined(const char* name);
  static Value trusted(std::string_view text);
  static Value pair(const Value& first, const Value& second);

  Kind kind() const { return kind_; }
  Flavour flavour() const { return flavour_; }
  int depth() const { return depth_; }
  std::string_view type_name() const;

  bool is_defined() const { return kind_ != Kind::Undefined; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_integer() const { return kind_ == Kind::Integer || kind_ == Kind::Bool; }
  bool is_number() const { return is_integer() || kind_ == Kind::Real; }
  bool is_text() const { return kind_ == Kind::Text; }
  bool is_list() const { return kind_ == Kind::Sequence; }
  bool is_tuple() const { return flavour_ == Flavour::Tuple || flavour_ == Flavour::Group; }
  bool is_dict() const { return kind_ == Kind::Dict; }
  bool is_object() const { return kind_ == Kind::Object; }
  bool is_iterable() const { return is_text() || is_list() || is_dict() || !is_defined(); }
  bool is_true() const;
  bool is_same(const Value& other) const;

  // Each throws Failure for a value of another kind.
  int64_t integer() const;
  double real() const;
  const MarkedText& text() const;
  const std::string& str() const { return text().str(); }
  const List& list() const;
  const Dict& dict() const;
  Object& object() const;
  [[noreturn]] void fail_as(std::string_view expected) const;

 private:
  void set_depth_above(int inner);

  Kind kind_ = Kind::Undefined;
  Flavour flavour_ = Flavour::Plain;
  int depth_ = 0;  // bounded, because destruction recurses
  union {
    const char* name_ = nullptr;
    int64_t integer_;
    double real_;
  };
  std::shared_ptr<void> contents_;
};

bool operator==(const Value& left, const Value& right);

// Keeps its keys in the order of their insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  // Null if absent.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(const Value& key, Value value);

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  template <class Hash, class Matches>
  size_t position_of(const Hash& hash, const Matches& matches) const;
  size_t position_of(const Value& key) const;

  std::vector<Entry> entries_;
  std::unordered_multimap<size_t, size_t> positions_by_hash_;  // empty while a scan is faster
};

// What a for loop sees: a list's items, a dict's keys, a string's characters, or nothing if undefined.
class Items {
 public:
  explicit Items(const Value& iterable);

  const List& list() const { return list_.list(); }
  size_t size() const { return list().size(); }
  auto begin() const { return list().begin(); }
  auto end() const { return list().end(); }

 private:
  Value list_;
};

struct Arguments {
  List positional;
  Dict named;

  // The argument at a position, or else the one with a name.
  const Value* find(size_t position, std::string_view name) const;
  const Value& required(size_t position, std::string_view name) const;
  Value get(size_t position, std::string_view name, const Value& fallback = Value::none()) const;
  Arguments after(size_t count) const;
};

// Anything that is not plain data: a function, a macro, a namespace, a loop.
class Object {
 public:
  virtual ~Object() = default;

  virtual std::string_view type_name() const = 0;
  virtual Value attribute(std::string_view /*name*/) { return {}; }
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);
};

// `depth` is that of the deepest value that the body captures.
Value make_function(std::function<Value(const Arguments&)> body, int depth = 0);

class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "Namespace"; }
  Value attribute(std::string_view name) override;

  const Dict& members() const { return members_; }
  void set(const Value& name, Value value);
  void clear() { members_ = {}; }

 private:
  Dict members_;
  Allocation allocation_{sizeof(Namespace)};
};

// An integer from a request that exceeds 64 bits, as some bounds in schemas do. It can only be printed.
class LongInteger final : public Object {
 public:
  explicit LongInteger(std::string digits) : digits_(std::move(digits)) {}

  std::string_view type_name() const override { return "long integer"; }
  const std::string& digits() const { return digits_; }

 private:
  std::string digits_;
};

// Null unless the value is a T.
template <std::derived_from<Object> T>
T* object_as(const Value& value) {
  return value.is_object() ? dynamic_cast<T*>(&value.object()) : nullptr;
}

// Builds text within the budget.
class TextBuilder {
 public:
  void add(std::string_view text, bool is_from_user = false);
  void add(const MarkedText& text) { add(text, 0, text.size()); }
  void add(const MarkedText& text, size_t begin, size_t end);
  void add_repeated(const MarkedText& text, int64_t count);
  void add_spaces(int64_t count);

  MarkedText take() { return std::move(text_); }

 private:
  MarkedText text_;
  Allocation allocation_;
};

}  // namespace ridge::jinja
