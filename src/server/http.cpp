#include "server/http.h"

#include <httplib.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/network.h"
#include "base/printable.h"
#include "base/setting.h"
#include "server/connections.h"

namespace ridge::server {
namespace {

using State = Connections::State;

constexpr time_t kStalledRequestSeconds = 15;
constexpr time_t kStalledClientSeconds = 60;
constexpr size_t kSpareConnections = 512;  // beyond those whose requests are running or waiting
constexpr size_t kOtherOpenFiles = 128;

// The library hands over each new connection as a task, and Connections makes the threads.
class RunAtOnce final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> task) override {
    task();
    return true;
  }
  void shutdown() override {}
};

HttpRequest without_body(const httplib::Request& given) {
  HttpRequest request{.method = given.method, .path = given.path, .client_left = given.is_connection_closed};
  for (const auto& [name, value] : given.headers) {
    request.headers[httplib::detail::case_ignore::to_lower(name)] = value;
  }
  request.oversized = given.get_header_value_u64("Content-Length") > kLargestBody;
  return request;
}

}  // namespace

class HttpServer::Listener final : public httplib::Server {
 public:
  Listener() {
    new_task_queue = [] { return new RunAtOnce; };
    set_tcp_nodelay(true);
    // The default, SO_REUSEPORT, would let a second server take half of the first one's requests.
    set_socket_options(reserve_port_for);
    set_read_timeout(kStalledRequestSeconds);
    set_write_timeout(kStalledClientSeconds);
    set_keep_alive_timeout(kStalledClientSeconds);
    set_keep_alive_max_count(SIZE_MAX);
    set_pre_routing_handler([this](const auto& given, auto& out) { return before_body(given, out); });
    // The library refuses a WebSocket without a length, and the client would wait for the rest.
    set_post_routing_handler([](const httplib::Request& /*given*/, httplib::Response& out) {
      if (!out.body.empty() && !out.has_header("Content-Length")) {
        out.set_header("Content-Length", std::to_string(out.body.size()));
      }
    });
    Post(".*",
         [this](const auto& given, auto& out, const httplib::ContentReader& read) { with_body(given, out, read); });
  }

  // Returns the port, or -1.
  int open(const std::string& host, uint16_t port) {
    const int bound = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
    // The library's backlog is 5, which a burst of clients overruns.
    return bound >= 0 && ::listen(svr_sock_, SOMAXCONN) == 0 ? bound : -1;
  }

  void start(HttpHandlers handlers, size_t most_answers) {
    handlers_ = std::move(handlers);
    const size_t wanted = most_answers + kSpareConnections;
    const size_t files = raise_open_file_limit(wanted + kOtherOpenFiles);
    connections_.emplace(std::min(wanted, files - std::min(files / 2, kOtherOpenFiles)));
    thread_ = std::thread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  void finish(std::chrono::duration<double> patience) {
    if (!thread_.joinable()) return;
    // Once stopped, the library sends no stream that has yet to begin.
    connections_->wait_for_responses(patience);
    stop();
    thread_.join();
    connections_->cut_all();
  }

 private:
  bool process_and_close_socket(socket_t socket) override {
    const auto is_cut = std::make_shared<std::atomic<bool>>(false);
    const auto cut = [socket, is_cut] {
      *is_cut = true;
      httplib::detail::shutdown_socket(socket);
    };
    connections_->add({.serve = [this, socket, is_cut] { serve(socket, *is_cut); },
                       .cut = cut,
                       .close = [socket] { httplib::detail::close_socket(socket); }});
    return true;
  }

  // On Windows, shutting a socket down does not wake a thread that waits for it.
  static bool wait_for_request(socket_t socket, const std::atomic<bool>& is_cut) {
    for (time_t waited = 0; waited < kStalledClientSeconds && !is_cut; ++waited) {
      if (const ssize_t ready = httplib::detail::select_read(socket, 1, 0); ready != 0) return ready > 0;
    }
    return false;
  }

  // The library's own loop would wake each idle connection a hundred times a second.
  void serve(socket_t socket, const std::atomic<bool>& is_cut) {
    for (bool closed = false; !closed && wait_for_request(socket, is_cut);) {
      connections_->enter(State::Receiving);
      httplib::detail::SocketStream stream(socket, kStalledRequestSeconds, 0, kStalledClientSeconds, 0);
      if (!process_request(stream, "", 0, "", 0, false, closed, nullptr)) break;
      connections_->enter(State::Receiving);
    }
    httplib::detail::shutdown_socket(socket);
  }

  HandlerResponse before_body(const httplib::Request& given, httplib::Response& out) {
    const HttpRequest request = without_body(given);
    std::optional<HttpResponse> response = handlers_.screen(request);
    if (!response && request.method == "POST" && !given.is_multipart_form_data()) return HandlerResponse::Unhandled;
    send(response ? std::move(*response) : handlers_.answer(request), out);
    return HandlerResponse::Handled;
  }

  // The library's own reader would take `curl -d` for a form, and refuse it beyond 8 KiB.
  void with_body(const httplib::Request& given, httplib::Response& out, const httplib::ContentReader& read) {
    HttpRequest request = without_body(given);
    // Built without decompressors, the library would refuse the body. With them it would compress our streams too.
    const_cast<httplib::Request&>(given).headers.erase("Content-Encoding");
    std::optional<HttpResponse> response;
    size_t total = 0;
    const bool whole = read([&](const char* bytes, size_t size) {
      if (total <= kLargestSmallBody && total + size > kLargestSmallBody) response = handlers_.admit(request);
      total += size;
      request.oversized = total > kLargestBody;
      if (!response && !request.oversized) request.body.append(bytes, size);
      return !request.oversized;
    });
    if (!whole) request.body.clear();
    connections_->enter(State::Working);
    if (!response) response = request.oversized ? *handlers_.screen(request) : handlers_.answer(request);
    connections_->enter(State::Sending);
    send(std::move(*response), out);
  }

  void send(HttpResponse response, httplib::Response& out) {
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (response.stream) {
      out.set_chunked_content_provider(response.content_type, [this, stream = std::move(response.stream)](
                                                                  size_t /*offset*/, httplib::DataSink& sink) {
        connections_->enter(State::Working);
        const bool whole = stream([&](std::string_view text) { return send_piece(text, sink); });
        connections_->enter(State::Sending);
        if (whole) sink.done();
        return whole;
      });
    } else if (!response.content_type.empty()) {
      out.set_content(std::move(response.body), response.content_type);
    }
  }

  bool send_piece(std::string_view text, httplib::DataSink& sink) {
    if (text.empty()) return true;  // to the library, an empty write is the end
    connections_->enter(State::Sending);
    const bool sent = sink.write(text.data(), text.size());
    connections_->enter(State::Working);
    return sent;
  }

  BrokenPipeGuard broken_pipes_;
  HttpHandlers handlers_;
  std::optional<Connections> connections_;
  std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, uint16_t port) : listener_(std::make_unique<Listener>()) {
  const int bound = listener_->open(host, port);
  if (bound < 0) {
    throw InputError("cannot listen on {} port {}; stop the program that uses it, or give another {} or {}",
                     printable(host), port, Setting::Port, Setting::Host);
  }
  port_ = bound;
}

HttpServer::~HttpServer() { stop({}); }

void HttpServer::start(HttpHandlers handlers, size_t most_answers) {
  listener_->start(std::move(handlers), most_answers);
}

void HttpServer::stop(std::chrono::duration<double> patience) { listener_->finish(patience); }

}  // namespace ridge::server
