#pragma once

// Calls that count only if the reply ends with them, since otherwise they may be examples.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/call_reader.h"

namespace ridge {

class HeldCalls {
 public:
  struct Call {
    std::string name;
    std::string arguments;
  };

  // Calls in the model's own format. `thought_closing` is the tag that may follow them inside a thought, or else empty.
  HeldCalls(DeclaredTools tools, CallFormat format, std::string_view thought_closing)
      : tools_(tools), format_(format), thought_closing_(thought_closing) {}
  // Calls as JSON without tags, bare or fenced.
  explicit HeldCalls(DeclaredTools tools) : tools_(tools) {}

  // `text` begins at the first call, and is longer each time. False once it holds anything else.
  bool read(std::string_view text);
  // Whether the text so far is one or more complete calls.
  bool is_whole() const { return is_whole_; }
  const std::vector<Call>& calls() const { return calls_; }

 private:
  enum class Step { Done, Waits, Fails };
  enum class Place { Between, Call, AfterCall };

  Step read_between(Cursor& cursor);
  bool take_fence(Cursor& cursor);
  Step read_call(Cursor& cursor);
  bool is_broken_off(std::string_view call);
  Step read_after_call(Cursor& cursor);
  void open_call(std::unique_ptr<CallReader> reader);

  DeclaredTools tools_;
  std::optional<CallFormat> format_;  // none for JSON without tags
  std::string_view thought_closing_;

  Place place_ = Place::Between;
  size_t position_ = 0;  // where that starts
  std::unique_ptr<CallReader> reader_;
  size_t searched_ = 0;  // how much of its call is known not to be broken off
  std::string fence_;    // the marks that opened the current fence
  bool is_thought_closed_ = false;
  bool is_whole_ = false;
  std::vector<Call> calls_;
};

}  // namespace ridge
