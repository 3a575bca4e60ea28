#include "server/connections.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

namespace ridge::server {
namespace {

// Of the connection that this thread serves. On Windows, a detached thread's id can pass to another while it runs.
thread_local uint64_t own_number = 0;

}  // namespace

bool Connections::make_room() {
  size_t count = 0;
  Connection* slowest = nullptr;
  for (auto& [number, connection] : open_) {
    if (!connection.cut) continue;
    ++count;
    if (connection.state != State::Working && (slowest == nullptr || connection.since < slowest->since)) {
      slowest = &connection;
    }
  }
  if (count < most_) return true;
  if (slowest != nullptr) std::exchange(slowest->cut, nullptr)();
  return slowest != nullptr;
}

void Connections::add(Socket socket) {
  const std::lock_guard lock(mutex_);
  if (!make_room()) return socket.close();
  try {
    const uint64_t number = ++added_;
    std::thread thread([this, socket, number] {
      own_number = number;
      socket.serve();
      const std::lock_guard closing(mutex_);
      socket.close();
      open_.erase(number);
      changed_.notify_all();
    });
    open_[number].cut = std::move(socket.cut);
    thread.detach();
  } catch (const std::system_error&) {
    socket.close();
  }
}

void Connections::enter(State state) {
  const std::lock_guard lock(mutex_);
  Connection& connection = open_.at(own_number);
  connection.state = state;
  connection.since = Clock::now();
  if (state == State::Receiving) changed_.notify_all();
}

void Connections::wait_for_responses(std::chrono::duration<double> patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [this] {
    return std::ranges::all_of(open_, [](const auto& entry) { return entry.second.state == State::Receiving; });
  });
}

void Connections::cut_all() {
  std::unique_lock lock(mutex_);
  for (auto& [number, connection] : open_) {
    if (connection.cut) std::exchange(connection.cut, nullptr)();
  }
  changed_.wait(lock, [this] { return open_.empty(); });
}

}  // namespace ridge::server
