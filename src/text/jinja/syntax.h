// The syntax tree of a template.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace ridge::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Kind : uint8_t {
    Constant,
    Name,
    Sequence,     // items...
    Tuple,        // items...
    Dict,         // key, value, key, value...
    Attribute,    // subject
    Item,         // subject, key
    Slice,        // subject, start, stop, step
    Call,         // callee, arguments...
    Filter,       // subject, arguments...
    Test,         // subject, arguments...
    Named,        // value: the argument or parameter name=value
    Spread,       // list: the argument *list
    SpreadNamed,  // dict: the argument **dict
    Not,          // subject
    Negate,       // subject
    Binary,       // left, right
    Chain,        // first, links...: the comparison a < b < c
    Link,         // right
    And,          // left, right
    Or,           // left, right
    Conditional,  // condition, if true, if false
  };

  Kind kind = Kind::Constant;
  Operator operation = Operator::Add;
  int line = 0;
  int height = 1;  // bounded, because evaluation and destruction recurse
  std::string name;
  Value constant;
  std::vector<Expression> operands;
};

// The name under which the filters of a set or filter block find the block's text. No template can spell it.
inline constexpr std::string_view kBlockText = "block text";

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  // Each comment lists the expressions, and after the semicolon the bodies.
  enum class Kind : uint8_t {
    Print,        // value
    If,           // conditions...; one for each, and perhaps one for else
    For,          // target, iterable, perhaps a condition; loop, else
    Set,          // target, value
    SetBlock,     // target, filters; text
    FilterBlock,  // filters; text
    Macro,        // parameters...; text
    CallBlock,    // parameters..., call; text
    With,         // target, value, target, value...; text
    Break,
    Continue,
  };

  Kind kind = Kind::Print;
  int line = 0;
  bool is_recursive = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
  std::string name;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
};

// Throws InputError.
Body parse(std::string_view source);

}  // namespace ridge::jinja
