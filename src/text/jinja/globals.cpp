// Jinja's global functions.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace ridge::jinja {
namespace {

Value range(const Arguments& arguments) {
  constexpr size_t kMaxItems = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = arguments.required(has_start ? 1 : 0, "stop").integer();
  const int64_t step = arguments.get(2, "step", 1).integer();
  if (step == 0) throw Failure("a range's step is zero");
  List numbers;
  for (int64_t i = has_start ? arguments.positional[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kMaxItems) throw Failure("a range has more than {} items", kMaxItems);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return numbers;
}

Dict dict(const Arguments& arguments) {
  Dict entries;
  if (const Value* source = arguments.find(0, "")) {
    for (const Value& item : Items(*source)) {
      if (source->is_dict()) {
        entries.set(item, element_of(*source, item));
      } else {
        if (length_of(item) != 2) throw Failure("dict() takes pairs");
        entries.set(element_of(item, 0), element_of(item, 1));
      }
    }
  }
  for (const auto& [name, value] : arguments.named) entries.set(name, value);
  return entries;
}

class Cycler final : public Object, public std::enable_shared_from_this<Cycler> {
 public:
  explicit Cycler(Value items) : items_(std::move(items)) {}

  std::string_view type_name() const override { return "Cycler"; }

  Value attribute(std::string_view name) override {
    if (name == "current") return current();
    if (name != "next" && name != "reset") return {};
    const auto move = [self = shared_from_this(), advances = name == "next"](const Arguments&) {
      Value result = advances ? self->current() : Value::none();
      self->position_ = advances ? self->position_ + 1 : 0;
      return result;
    };
    return make_function(move, items_.depth() + 1);
  }

 private:
  const Value& current() const { return items_.list()[position_ % items_.list().size()]; }

  Value items_;
  size_t position_ = 0;
};

Value cycler(const Arguments& arguments) {
  if (arguments.positional.empty()) throw Failure("cycler() needs an item");
  const Value items = arguments.positional;
  return Value(std::make_shared<Cycler>(items), items.depth());
}

Value joiner(const Arguments& arguments) {
  const Value separator = arguments.get(0, "sep", Value::trusted(", "));
  auto next = [separator, is_used = false](const Arguments&) mutable {
    return std::exchange(is_used, true) ? separator : Value(MarkedText());
  };
  return make_function(std::move(next), separator.depth());
}

Value raise_exception(const Arguments& arguments) {
  throw Refusal("{}", to_text(arguments.required(0, "message")).str());
}

Value strftime_now(LocalTime now, const Arguments& arguments) {
  const MarkedText& pattern = arguments.required(0, "format").text();
  spend(100 + pattern.size());
  TextBuilder text;
  text.add(format_time(now, pattern.str()), pattern.has_user_text());
  return text.take();
}

}  // namespace

Globals::Globals(LocalTime now) {
  const auto define = [&](std::string_view name, std::function<Value(const Arguments&)> body) {
    functions_.set(Value::trusted(name), make_function(std::move(body)));
  };
  define("cycler", cycler);
  define("dict", dict);
  define("joiner", joiner);
  define("raise_exception", raise_exception);
  define("range", range);
  define("strftime_now", [now](const Arguments& arguments) { return strftime_now(now, arguments); });
  define("namespace", [this](const Arguments& arguments) {
    const auto space = namespaces_.emplace_back(std::make_shared<Namespace>());
    for (const auto& [name, value] : dict(arguments)) space->set(name, value);
    return Value(space);
  });
}

Globals::~Globals() {
  for (const auto& space : namespaces_) space->clear();
}

}  // namespace ridge::jinja
