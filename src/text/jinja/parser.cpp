// Parses Jinja's statements.

#include <algorithm>
#include <initializer_list>

#include "text/jinja/expression_parser.h"

namespace ridge::jinja {
namespace {

using Kind = Statement::Kind;

class StatementParser {
 public:
  explicit StatementParser(std::span<const Token> tokens) : tokens_(tokens) {}

  // Stops at the name of one of the closing tags, or at the end if there are none.
  Body body_until(std::initializer_list<std::string_view> closings) {
    Body body;
    while (tokens_.peek().kind != Token::Kind::End) {
      const Token& token = tokens_.next();
      if (token.kind == Token::Kind::BlockOpen &&
          std::ranges::any_of(closings, [&](std::string_view name) { return tokens_.at(name); })) {
        return body;
      }
      Statement& statement = body.emplace_back(Statement{.line = token.line});
      if (token.kind == Token::Kind::Text) {
        statement.expressions.push_back(parser_.constant(Value::trusted(token.text)));
        continue;
      }
      if (token.kind == Token::Kind::PrintOpen) {
        statement.expressions.push_back(parser_.tuple());
      } else {
        read_tag(statement);
      }
      tokens_.expect(Token::Kind::Close, "the end of the tag");
    }
    if (closings.size() != 0) tokens_.fail(format_text("'{}'", *std::rbegin(closings)));
    return body;
  }

 private:
  void read_tag(Statement& statement) {
    if (tokens_.skip("if")) return read_if(statement);
    if (tokens_.skip("for")) return read_for(statement);
    if (tokens_.skip("set")) return read_set(statement);
    if (tokens_.skip("macro")) return read_macro(statement);
    if (tokens_.skip("call")) return read_call(statement);
    if (tokens_.skip("filter")) return read_filter(statement);
    if (tokens_.skip("with")) return read_with(statement, "endwith");
    // It only marks the assistant's text for training.
    if (tokens_.skip("generation")) return read_with(statement, "endgeneration");
    if (tokens_.skip("block")) return read_named_block(statement);
    if (tokens_.skip("print")) return statement.expressions.push_back(parser_.expression());
    if (!is_in_loop_ || !(tokens_.at("break") || tokens_.at("continue"))) tokens_.fail("a tag that is allowed here");
    statement.kind = tokens_.next().text == "break" ? Kind::Break : Kind::Continue;
  }

  // Ends the opening tag, adds a body, and returns the name of the tag that closed it.
  const std::string& read_body(Statement& statement, std::initializer_list<std::string_view> closings) {
    tokens_.skip(":");
    tokens_.expect(Token::Kind::Close, "the end of the tag");
    tokens_.descend();
    statement.bodies.push_back(body_until(closings));
    tokens_.ascend();
    return tokens_.next().text;
  }

  void read_if(Statement& statement) {
    statement.kind = Kind::If;
    std::string_view closing = "elif";
    while (closing == "elif") {
      statement.expressions.push_back(parser_.tuple(false));
      closing = read_body(statement, {"elif", "else", "endif"});
    }
    if (closing == "else") read_body(statement, {"endif"});
  }

  void read_for(Statement& statement) {
    statement.kind = Kind::For;
    statement.expressions.push_back(parser_.target());
    tokens_.expect("in");
    statement.expressions.push_back(parser_.tuple(false));
    if (tokens_.skip("if")) statement.expressions.push_back(parser_.expression());
    statement.is_recursive = tokens_.skip("recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    const bool has_else = read_body(statement, {"else", "endfor"}) == "else";
    is_in_loop_ = was_in_loop;
    if (has_else) {
      read_body(statement, {"endfor"});
    } else {
      statement.bodies.emplace_back();
    }
  }

  void read_set(Statement& statement) {
    statement.expressions.push_back(parser_.target());
    statement.kind = tokens_.skip("=") ? Kind::Set : Kind::SetBlock;
    if (statement.kind == Kind::Set) return statement.expressions.push_back(parser_.tuple());
    statement.expressions.push_back(parser_.filters(parser_.name(kBlockText)));
    read_body(statement, {"endset"});
  }

  void read_filter(Statement& statement) {
    statement.kind = Kind::FilterBlock;
    statement.expressions.push_back(parser_.filters(parser_.filter(parser_.name(kBlockText))));
    read_body(statement, {"endfilter"});
  }

  void read_with(Statement& statement, std::string_view closing) {
    statement.kind = Kind::With;
    while (tokens_.peek().kind != Token::Kind::Close) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(parser_.target());
      tokens_.expect("=");
      statement.expressions.push_back(parser_.expression());
    }
    read_body(statement, {closing});
  }

  // With no other template to inherit from, a block renders in place.
  void read_named_block(Statement& statement) {
    const std::string& name = tokens_.expect(Token::Kind::Name, "a name");
    tokens_.skip("scoped");
    read_with(statement, "endblock");
    tokens_.skip(name);
  }

  void read_macro(Statement& statement) {
    statement.kind = Kind::Macro;
    statement.name = tokens_.expect(Token::Kind::Name, "a name");
    statement.expressions = parser_.parameters();
    read_macro_body(statement, "endmacro");
  }

  void read_call(Statement& statement) {
    statement.kind = Kind::CallBlock;
    statement.name = "caller";
    if (tokens_.at("(")) statement.expressions = parser_.parameters();
    statement.expressions.push_back(parser_.expression());
    if (statement.expressions.back().kind != Expression::Kind::Call) tokens_.fail("a call");
    read_macro_body(statement, "endcall");
  }

  // A macro takes surplus arguments only if its body names them.
  void read_macro_body(Statement& statement, std::string_view closing) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    const Token* first = &tokens_.peek();
    read_body(statement, {closing});
    is_in_loop_ = was_in_loop;
    for (const Token& token : std::span(first, &tokens_.peek())) {
      statement.takes_varargs |= token.kind == Token::Kind::Name && token.text == "varargs";
      statement.takes_kwargs |= token.kind == Token::Kind::Name && token.text == "kwargs";
    }
  }

  TokenStream tokens_;
  ExpressionParser parser_{tokens_};
  bool is_in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source) { return StatementParser(tokenize(source)).body_until({}); }

}  // namespace ridge::jinja
