#include "base/background_log.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <utility>

#include "base/text_format.h"

namespace ridge {
namespace {

constexpr size_t kMostKeptBytes = size_t{1} << 20;
constexpr size_t kLongestKeptLine = size_t{1} << 13;
constexpr std::chrono::milliseconds kPatienceForALine(250);
constexpr std::chrono::seconds kPatienceAtTheEnd(1);

}  // namespace

struct BackgroundLog::Backlog {
  void keep(std::string line) {
    bytes += line.size();
    lines.push_back(std::move(line));
    changed.notify_all();
  }

  void write_all(const std::function<void(std::string_view)>& write_line) {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return closing || !lines.empty(); });
      if (lines.empty()) return;
      const std::string line = std::move(lines.front());
      lock.unlock();
      write_line(line);
      lock.lock();
      lines.pop_front();
      bytes -= line.size();
      ++written;
      if (lines.empty() && dropped > 0) {
        keep(format_text("{} lines were dropped because the log was not being read", std::exchange(dropped, 0)));
      }
      if (lines.empty()) is_behind = false;
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines;  // the first may be in the middle of being written
  size_t bytes = 0;
  uint64_t written = 0;
  uint64_t dropped = 0;
  bool is_behind = false;
  bool closing = false;
};

BackgroundLog::BackgroundLog(std::function<void(std::string_view)> write_line)
    : backlog_(std::make_shared<Backlog>()),
      writer_([backlog = backlog_, write_line = std::move(write_line)] { backlog->write_all(write_line); }) {}

BackgroundLog::~BackgroundLog() {
  std::unique_lock lock(backlog_->mutex);
  backlog_->closing = true;
  backlog_->changed.notify_all();
  const bool is_written =
      backlog_->changed.wait_for(lock, kPatienceAtTheEnd, [this] { return backlog_->lines.empty(); });
  lock.unlock();
  is_written ? writer_.join() : writer_.detach();
}

void BackgroundLog::add(std::string_view line) {
  Backlog& backlog = *backlog_;
  std::unique_lock lock(backlog.mutex);
  if (backlog.dropped > 0 || backlog.bytes > kMostKeptBytes) {
    ++backlog.dropped;
    return;
  }
  backlog.keep(std::string(line.substr(0, kLongestKeptLine)));
  const uint64_t number = backlog.written + backlog.lines.size();
  const auto need_not_wait = [&] { return backlog.is_behind || backlog.written >= number; };
  if (!backlog.changed.wait_for(lock, kPatienceForALine, need_not_wait)) backlog.is_behind = true;
}

}  // namespace ridge
