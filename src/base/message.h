// A line for the user, which may mention settings without knowing what the front end calls them.

#pragma once

#include <array>
#include <cstdint>
#include <format>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace ridge {

enum class Setting : uint8_t;  // listed in base/setting.h

// What a front end calls each setting: `cli/` has flags.
using SettingNames = std::string_view (*)(Setting);

// "the context size", for a caller with no names of its own.
std::string_view plain_name(Setting setting);

class Message;

namespace message_detail {

template <class T>
constexpr bool kIsPart = std::is_same_v<T, Setting> || std::is_same_v<T, Message>;

// Settings and messages have no formatter, so that format_text cannot flatten one by mistake.
template <class T>
using Formatted = std::conditional_t<kIsPart<T>, std::string_view, T>;

}  // namespace message_detail

template <class... Args>
using MessagePattern = std::format_string<const message_detail::Formatted<Args>&...>;

class Message {
 public:
  Message() = default;
  Message(std::string text) : text_(std::move(text)) {}
  Message(std::string_view text) : text_(text) {}
  Message(const char* text) : text_(text) {}
  Message(Setting setting) : mentions_{{0, setting}} {}

  // As format_text, but an argument may also be a Setting or a Message. The first "; " of the pattern ends the cause.
  template <class... Args>
  static Message format(MessagePattern<Args...> pattern, const Args&... arguments) {
    const std::array<Part, sizeof...(Args)> parts{part(arguments)...};
    return vformat(pattern.get(), std::make_format_args(formatted(arguments)...), parts);
  }

  std::string text(SettingNames names) const;
  bool empty() const { return text_.empty() && mentions_.empty(); }

  // Of "cause; remedy". It is the whole message if that has no remedy.
  Message cause() const;

  Message& operator+=(const Message& more);

 private:
  struct Mention {
    size_t offset = 0;  // in text_
    Setting setting;
  };

  // An argument that std::format does not handle, or neither.
  struct Part {
    const Setting* setting = nullptr;
    const Message* message = nullptr;
  };

  static Part part(const Setting& setting) { return {.setting = &setting}; }
  static Part part(const Message& message) { return {.message = &message}; }
  template <class T>
  static Part part(const T& /*argument*/) {
    return {};
  }

  template <class T>
  static const message_detail::Formatted<T>& formatted(const T& argument) {
    if constexpr (message_detail::kIsPart<T>) {
      return kPlaceholder;
    } else {
      return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the formatting
    }
  }

  static Message vformat(std::string_view pattern, std::format_args arguments, std::span<const Part> parts);

  static constexpr std::string_view kPlaceholder{};

  std::string text_;
  std::vector<Mention> mentions_;
  size_t cause_end_ = std::string::npos;
};

// Takes notes and warnings for the user.
using MessageSink = std::function<void(const Message&)>;

}  // namespace ridge
