#pragma once

// A log that does not block its callers when its reader stops reading.

#include <functional>
#include <memory>
#include <string_view>
#include <thread>

namespace ridge {

// A thread of its own writes the lines, in order. While that thread is stuck, 1 MiB of lines is kept; later ones are
// dropped, and a line then says how many. Any number of threads may use it at once.
class BackgroundLog {
 public:
  // If `write_line` blocks, it may outlive the log.
  explicit BackgroundLog(std::function<void(std::string_view)> write_line);
  ~BackgroundLog();
  BackgroundLog(const BackgroundLog&) = delete;
  BackgroundLog& operator=(const BackgroundLog&) = delete;

  // While the reader keeps up, this returns after the line is written, so a crash loses none.
  void add(std::string_view line);

 private:
  struct Backlog;
  std::shared_ptr<Backlog> backlog_;
  std::thread writer_;
};

}  // namespace ridge
