#pragma once

// The open connections, with a thread for each.

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

namespace ridge::server {

// A reply holds its thread for minutes, so a fixed pool would make /health wait behind the streams. At the limit, a
// new connection takes the place of the one that has waited longest for its client, to send or to read.
class Connections {
 public:
  enum class State { Receiving, Working, Sending };

  struct Socket {
    std::function<void()> serve;
    std::function<void()> cut;  // makes `serve` return; it is never called after `close`
    std::function<void()> close;
  };

  explicit Connections(size_t most) : most_(most) {}

  // Closes the socket at once if there is no room.
  void add(Socket socket);

  // For a connection's own thread to say what it does next.
  void enter(State state);

  // Returns when all are Receiving, or after `patience`.
  void wait_for_responses(std::chrono::duration<double> patience);
  // Returns when all threads have ended.
  void cut_all();

 private:
  using Clock = std::chrono::steady_clock;

  struct Connection {
    std::function<void()> cut;  // empty once it was called
    State state = State::Receiving;
    Clock::time_point since = Clock::now();
  };

  bool make_room();

  size_t most_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, Connection> open_;
  uint64_t added_ = 0;
};

}  // namespace ridge::server
