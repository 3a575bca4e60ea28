// The kinds of failure. Callers tell them apart by type, and never by their words.

#pragma once

#include <stdexcept>
#include <utility>

#include "base/message.h"
#include "base/text_format.h"

namespace ridge {

// A failure that is not the user's doing, and the base of the other kinds. The pattern is one line, "cause; remedy",
// and takes the arguments of Message::format.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(MessagePattern<Args...> pattern, const Args&... arguments)
      : Error(Built{}, Message::format(pattern, arguments...)) {}

  // Pass this on rather than what(), which has plain words in place of the front end's names for settings.
  const Message& message() const { return message_; }

 private:
  struct Built {};
  Error(Built /*tag*/, Message message) : std::runtime_error(message.text(plain_name)), message_(std::move(message)) {}

  Message message_;
};

// A file, a setting or a request is wrong.
class InputError : public Error {
 public:
  using Error::Error;
};

// There are more tokens than the context holds.
class ContextTooLong : public InputError {
 public:
  using InputError::InputError;
};

// The device or the host lacks the memory. Less work, or the same work later, may succeed.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// The GPU has stopped responding, and all that was on it is gone.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

// The user has asked to stop. It is no Error, so that nothing retries or reports it.
struct Interrupted : std::exception {};

// Of any exception: its message if it is an Error, or else what().
Message message_of(const std::exception& failure);

}  // namespace ridge
