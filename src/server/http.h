#pragma once

// The little of HTTP that the service sees.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ridge {
class Booking;
}  // namespace ridge

namespace ridge::server {

inline constexpr size_t kLargestBody = size_t{32} << 20;
inline constexpr size_t kLargestSmallBody = size_t{1} << 20;
inline constexpr int kClientLeft = 499;  // a status that nobody receives, as nginx logs it

using Headers = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  std::string method;
  std::string path;
  Headers headers;         // names in lower case
  std::string body;        // as it was sent, which may be compressed
  bool oversized = false;  // the body passes kLargestBody, and is left out
  std::function<bool()> client_left;
  std::shared_ptr<Booking> booking;  // if `admit` gave it one

  // Empty if absent.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct HttpResponse {
  using Write = std::function<bool(std::string_view)>;  // false once the client is gone

  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
  // If set, it writes the body after the headers have gone out. By returning false it breaks the connection, so that
  // the client cannot take what it got for a whole body.
  std::function<bool(const Write&)> stream;
};

// All are called on the connection's own thread.
struct HttpHandlers {
  // Sees each request before its body is read, and again if that turns out oversized. A response ends the request.
  std::function<std::optional<HttpResponse>(const HttpRequest&)> screen;
  // Sees a request whose body grows past kLargestSmallBody. After a response, the body is thrown away.
  std::function<std::optional<HttpResponse>(HttpRequest&)> admit;
  std::function<HttpResponse(const HttpRequest&)> answer;
};

class HttpServer {
 public:
  // Port 0 is any free one. Throws InputError if the address cannot be had.
  HttpServer(const std::string& host, uint16_t port);
  ~HttpServer();

  uint16_t port() const { return port_; }

  // Connections wait until this is called. `most_answers` is how many requests `answer` may keep waiting at once.
  void start(HttpHandlers handlers, size_t most_answers);
  // Gives the responses that have begun so much time, and then breaks all connections.
  void stop(std::chrono::duration<double> patience);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
  uint16_t port_ = 0;
};

}  // namespace ridge::server
