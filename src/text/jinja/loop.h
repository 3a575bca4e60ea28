// Jinja's for loop.

#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "text/jinja/value.h"

namespace ridge::jinja {

// The `loop` variable, and the iteration behind it.
class Loop final : public Object, public std::enable_shared_from_this<Loop> {
 public:
  struct Hooks {
    // Empty without a condition. As in Jinja, it is evaluated lazily, so it sees the effects of earlier iterations.
    std::function<bool(const Value& item)> accepts;
    // Empty unless the loop is recursive.
    std::function<Value(const Value& iterable)> recurse;
  };

  Loop(const Value& iterable, int level, Hooks hooks);

  // Starts the next iteration and gives its item. Undefined is a valid item, so the end is nullopt.
  std::optional<Value> advance();
  // Drops the hooks, which refer to the stack, in case a namespace keeps the loop alive.
  void close();
  int depth() const { return depth_; }

  std::string_view type_name() const override { return "loop"; }
  Value attribute(std::string_view name) override;
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override;

 private:
  // Whether there are so many accepted items.
  bool has(size_t count);
  size_t length();
  const Value& item(size_t index) const { return items_.list()[is_filtered_ ? accepted_[index] : index]; }
  Value cycle(const Arguments& arguments) const;
  Value changed(const Arguments& arguments);

  Items items_;
  int depth_;
  int level_;
  Hooks hooks_;
  bool is_filtered_;
  bool is_open_ = true;
  size_t tested_ = 0;
  std::vector<size_t> accepted_;
  size_t turns_ = 0;
  std::optional<List> last_values_;
  Allocation allocation_{sizeof(Loop)};
};

}  // namespace ridge::jinja
