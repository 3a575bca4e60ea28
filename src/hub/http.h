// The HTTP client for downloads, and for questions to a Ridge server.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/url.h"

namespace ridge::hub {

// A failure that another attempt may not meet.
class TransientError : public Error {
 public:
  using Error::Error;
};

// No connection was made at all.
class UnreachableError : public TransientError {
 public:
  using TransientError::TransientError;
};

struct Response {
  Url url;  // after redirects
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // by their names in lower case

  bool succeeded() const { return status == 200 || status == 206; }
  std::string_view header(std::string_view name) const;  // or ""
};

struct Request {
  Url url;
  std::string range;  // "bytes=0-", or empty for none
  std::string token;
  std::string token_origin;  // the only one that is sent the token
  bool avoids_proxy = false;
  std::string json;  // a body, which makes it a POST

  // These see only a response that succeeded, and may throw.
  std::function<void(const Response&)> on_start;
  std::function<void(std::string_view)> on_data;
};

// Follows redirects, but none from https to http.
Response http_send(const Request& request);

}  // namespace ridge::hub
