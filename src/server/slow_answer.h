#pragma once

// Answers a request with JSON that may be long in coming, and keeps the connection alive meanwhile.

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "server/http.h"

namespace ridge::server {

inline constexpr double kLongestSilence = 5;
inline constexpr std::chrono::milliseconds kBetweenLooks(50);  // at whether the client is still there
inline constexpr std::string_view kJsonType = "application/json";

struct SlowAnswer {
  // Runs on a thread of its own, and should throw soon after it is abandoned.
  std::function<std::string(const std::function<bool()>& is_abandoned)> work;
  std::function<bool()> client_left;
  std::function<void()> on_late_failure;  // is called while the work's exception is the current one
};

// Waits a few seconds, and throws what the work throws in that time. After that the headers go out, and spaces before
// the JSON keep the line alive. A failure then breaks the connection: under status 200, clients would take an error for
// an answer.
HttpResponse respond(SlowAnswer answer);

// The response whose body `stream` writes as spaces and then JSON.
HttpResponse late_json(std::function<bool(const HttpResponse::Write&)> stream);

}  // namespace ridge::server
