// Parses Jinja's expressions.

#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace ridge::jinja {

class TokenStream {
 public:
  explicit TokenStream(std::span<const Token> tokens) : rest_(tokens) {}

  // Both stay at the End token once it is reached.
  const Token& peek(size_t ahead = 0) const { return rest_[std::min(ahead, rest_.size() - 1)]; }
  const Token& next();

  // A word is a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  const std::string& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void fail(std::string_view expected) const;

  // Bound the parser's recursion.
  void descend();
  void ascend() { --depth_; }

 private:
  std::span<const Token> rest_;
  int depth_ = 0;
};

// One function for each level of precedence, the loosest first.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  // An expression, or several with commas.
  Expression tuple(bool allows_conditional = true);
  Expression expression();
  // What can be assigned to: a name, namespace.name, or a tuple of targets.
  Expression target();
  // Parses one filter, name(arguments), or a chain of filters that each follow a bar.
  Expression filter(Expression subject);
  Expression filters(Expression subject);
  // (name, name=default...)
  std::vector<Expression> parameters();

  Expression constant(Value value) const;
  Expression name(std::string_view text) const;

 private:
  using Level = Expression (ExpressionParser::*)();

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression binary(size_t level);
  Expression suffixed_with_filters(Expression subject);
  Expression unary();
  Expression suffixed(Expression subject);
  Expression primary();

  Expression test(Expression subject);
  Expression subscript(Expression subject);
  Expression bracketed(Expression::Kind kind, std::string_view closing);
  Expression literal();
  Expression single_target();
  Expression separated_by_commas(Level element);
  void add_arguments(Expression& call);

  template <class... Operands>
  Expression node(Expression::Kind kind, Operands... operands) const;
  void add(Expression& parent, Expression operand) const;

  TokenStream& tokens_;
};

}  // namespace ridge::jinja
