#pragma once

#include <initializer_list>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/local_time.h"
#include "text/jinja/value.h"

// What a template can call.
namespace ridge::jinja {

// A filter, test or method. Its subject is not among the arguments.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

class BuiltinTable {
 public:
  BuiltinTable(std::initializer_list<std::pair<const std::string_view, Builtin>> rows);

  // Null if absent.
  Builtin find(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, Builtin> rows_;
};

const BuiltinTable& string_methods();
const BuiltinTable& text_filters();
const BuiltinTable& number_filters();
const BuiltinTable& sequence_filters();
const BuiltinTable& tests();

Builtin find_filter(std::string_view name);
Builtin find_method(const Value& subject, std::string_view name);
// Both throw Failure for an unknown name.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

// subject.name tries attributes and then items; subject[key] the other way round.
Value get_attribute(const Value& subject, std::string_view name);
Value get_item(const Value& subject, const Value& key);
Value get_attribute_only(const Value& subject, std::string_view name);

// The message that a template gave to raise_exception.
class Refusal : public Error {
 public:
  using Error::Error;
};

// The global functions of one rendering.
class Globals {
 public:
  explicit Globals(LocalTime now);
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  const Value* find(std::string_view name) const { return functions_.find(name); }

 private:
  Dict functions_;
  // Namespaces can form cycles and endless chains, so all are kept until the end and emptied then.
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace ridge::jinja
