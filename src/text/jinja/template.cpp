#include "text/jinja/template.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"
#include "text/jinja/scope.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using Kind = Statement::Kind;

constexpr size_t kMaxSourceBytes = 1 << 20;

enum class Flow { Next, Break, Continue };

Flow run(const Body& body, Scope& scope, TextBuilder& out);

class Macro final : public Object {
 public:
  Macro(const Statement& definition, Scope& home) : definition_(definition), home_(home.handle()) {}

  std::string_view type_name() const override { return "macro"; }
  bool is_callable() const override { return true; }
  Value attribute(std::string_view name) override {
    return name == "name" ? Value::trusted(definition_.name) : Value();
  }

  Value call(const Arguments& arguments) override {
    const auto home = home_.lock();
    if (!home) throw Failure("the macro '{}' is called outside the block that defines it", definition_.name);
    Scope scope(*home);
    bind(arguments, scope);
    TextBuilder out;
    run(definition_.bodies[0], scope, out);
    return out.take();
  }

 private:
  void bind(const Arguments& arguments, Scope& scope) const {
    std::span<const Expression> parameters = definition_.expressions;
    if (definition_.kind == Kind::CallBlock) parameters = parameters.first(parameters.size() - 1);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Expression& parameter = parameters[i];
      spend(1 + parameter.name.size() / 16);
      if (const Value* given = arguments.find(i, parameter.name)) {
        scope.set(parameter.name, *given);
      } else {
        const bool has_default = !parameter.operands.empty();
        scope.set(parameter.name, has_default ? scope.evaluate(parameter) : Value::undefined(parameter.name.c_str()));
      }
    }

    if (definition_.takes_varargs) {
      scope.set("varargs", {arguments.after(parameters.size()).positional, Value::Flavour::Tuple});
    } else if (arguments.positional.size() > parameters.size()) {
      throw Failure("the macro '{}' takes at most {} arguments", definition_.name, parameters.size());
    }

    const auto open = parameters.subspan(std::min(parameters.size(), arguments.positional.size()));
    Dict surplus;
    for (const auto& [name, value] : arguments.named) {
      spend(1 + open.size());
      if (name.str() == "caller") {
        scope.set("caller", value);
      } else if (std::ranges::count(open, name.str(), &Expression::name) == 0) {
        if (!definition_.takes_kwargs)
          throw Failure("the macro '{}' takes no argument '{}'", definition_.name, name.str());
        surplus.set(name, value);
      }
    }
    if (definition_.takes_kwargs) scope.set("kwargs", std::move(surplus));
  }

  const Statement& definition_;
  std::weak_ptr<const Scope*> home_;
  Allocation allocation_{sizeof(Macro)};
};

Flow run_if(const Statement& statement, Scope& scope, TextBuilder& out) {
  size_t branch = 0;
  while (branch < statement.expressions.size() && !scope.evaluate(statement.expressions[branch]).is_true()) ++branch;
  return branch < statement.bodies.size() ? run(statement.bodies[branch], scope, out) : Flow::Next;
}

Flow run_for(const Statement& statement, const Value& iterable, int level, const Scope& outer, TextBuilder& out) {
  const Expression& target = statement.expressions[0];
  Loop::Hooks hooks;
  if (statement.expressions.size() > 2) {
    hooks.accepts = [&](const Value& item) {
      Scope scope(&outer);
      scope.assign(target, item);
      return scope.evaluate(statement.expressions[2]).is_true();
    };
  }
  if (statement.is_recursive) {
    hooks.recurse = [&](const Value& inner) {
      TextBuilder text;
      run_for(statement, inner, level + 1, outer, text);
      return Value(text.take());
    };
  }
  const auto loop = std::make_shared<Loop>(iterable, level, std::move(hooks));
  const std::unique_ptr<Loop, decltype([](Loop* open) { open->close(); })> closer(loop.get());
  const Value loop_value(loop, loop->depth());

  // Jinja runs `else` unless some iteration reached the end of the body.
  bool has_finished_a_turn = false;
  while (const auto item = loop->advance()) {
    Scope scope(&outer);
    scope.set("loop", loop_value);
    scope.assign(target, *item);
    const Flow flow = run(statement.bodies[0], scope, out);
    if (flow == Flow::Break) break;
    has_finished_a_turn |= flow == Flow::Next;
  }
  if (has_finished_a_turn) return Flow::Next;
  Scope scope(&outer);
  return run(statement.bodies[1], scope, out);
}

// A set block or a filter block.
Flow run_captured(const Statement& statement, Scope& outer, TextBuilder& out) {
  Scope scope(&outer);
  TextBuilder text;
  if (const Flow flow = run(statement.bodies[0], scope, text); flow != Flow::Next) return flow;
  scope.set(kBlockText, text.take());
  const Value result = scope.evaluate(statement.expressions.back());
  if (statement.kind == Kind::SetBlock) {
    outer.assign(statement.expressions[0], result);
  } else {
    print(out, result);
  }
  return Flow::Next;
}

Flow run_with(const Statement& statement, const Scope& outer, TextBuilder& out) {
  Scope scope(&outer);
  for (size_t i = 0; i < statement.expressions.size(); i += 2) {
    scope.assign(statement.expressions[i], outer.evaluate(statement.expressions[i + 1]));
  }
  return run(statement.bodies[0], scope, out);
}

void run_call(const Statement& statement, Scope& scope, TextBuilder& out) {
  const Expression& call = statement.expressions.back();
  const Value callee = scope.evaluate(call.operands[0]);
  Arguments arguments = scope.arguments_of(call);
  arguments.named.set(Value::trusted("caller"), Value(std::make_shared<Macro>(statement, scope)));
  print(out, callee.object().call(arguments));
}

Flow run_statement(const Statement& statement, Scope& scope, TextBuilder& out) {
  const Nesting nesting;
  switch (statement.kind) {
    case Kind::Print:
      print(out, scope.evaluate(statement.expressions[0]));
      break;
    case Kind::Set:
      scope.assign(statement.expressions[0], scope.evaluate(statement.expressions[1]));
      break;
    case Kind::Macro:
      scope.set(statement.name, Value(std::make_shared<Macro>(statement, scope)));
      break;
    case Kind::CallBlock:
      run_call(statement, scope, out);
      break;
    case Kind::If:
      return run_if(statement, scope, out);
    case Kind::For:
      return run_for(statement, scope.evaluate(statement.expressions[1]), 0, scope, out);
    case Kind::SetBlock:
    case Kind::FilterBlock:
      return run_captured(statement, scope, out);
    case Kind::With:
      return run_with(statement, scope, out);
    case Kind::Break:
      return Flow::Break;
    case Kind::Continue:
      return Flow::Continue;
  }
  return Flow::Next;
}

Flow run(const Body& body, Scope& scope, TextBuilder& out) {
  for (const Statement& statement : body) {
    try {
      if (const Flow flow = run_statement(statement, scope, out); flow != Flow::Next) return flow;
    } catch (Failure& failure) {
      failure.locate(statement.line);
      throw;
    }
  }
  return Flow::Next;
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw InputError("the chat template is larger than {}; use another template", format_bytes(kMaxSourceBytes));
  }
  if (!unicode::is_utf8(source) || source.find('\0') != std::string_view::npos) {
    throw InputError("the chat template is not UTF-8 text; save it as UTF-8");
  }
  body_ = parse(unicode::without_byte_order_mark(source));
}

MarkedText Template::render(const Dict& variables, uint64_t max_steps, LocalTime now) const {
  try {
    const Budget budget(max_steps);
    const Globals globals(now);
    Scope scope(variables, globals);
    TextBuilder out;
    run(body_, scope, out);
    return out.take();
  } catch (const Refusal& refusal) {
    throw InputError("the chat template refuses the conversation ({}); change the request",
                     as_one_line(refusal.what()));
  } catch (const Failure& failure) {
    throw InputError("line {} of the chat template fails ({}); change the request, or use another template",
                     failure.line(), as_one_line(failure.what()));
  }
}

}  // namespace ridge::jinja
