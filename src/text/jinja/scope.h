// Evaluates Jinja's expressions.

#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

namespace ridge::jinja {

// The variables of a template, a macro call or a loop iteration, and the evaluation of expressions in them.
class Scope {
 public:
  // Names that the template does not set are looked up in `variables`, then in `globals`.
  Scope(const Dict& variables, const Globals& globals) : variables_(variables), globals_(globals) {}
  explicit Scope(const Scope* parent) : parent_(parent), variables_(parent->variables_), globals_(parent->globals_) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // The name must outlive the scope.
  void set(std::string_view name, Value value);
  void assign(const Expression& target, const Value& value);

  Value evaluate(const Expression& expression) const;
  // The operands after the first.
  Arguments arguments_of(const Expression& call) const;

  // For a macro, which a namespace can carry out of its scope. It expires with the scope.
  std::weak_ptr<const Scope*> handle();

 private:
  Value look_up(const std::string& name) const;
  Value operate(const Expression& expression) const;
  Value operate_on(const Value& first, const Expression& expression) const;
  Value call(const Expression& expression) const;
  Value compare_chain(const Expression& expression) const;
  List evaluate_all(const Expression& expression) const;
  Dict evaluate_entries(const Expression& expression) const;

  const Scope* parent_ = nullptr;
  const Dict& variables_;
  const Globals& globals_;
  std::vector<std::pair<std::string_view, Value>> locals_;
  std::shared_ptr<const Scope*> handle_;
};

}  // namespace ridge::jinja
