#pragma once

// What an HTTPS client and an HTTP server need from the operating system.

#include <cstddef>
#include <cstdint>

namespace ridge {

// Call it before any HTTPS request.
void prepare_tls();

// Call it before a socket is bound. No other program can then share its port, and the port is free again as soon as the
// server has stopped.
void reserve_port_for(uintptr_t socket);

// Lets the process have `wanted` files and sockets open, as far as the system allows. Returns how many it may have.
size_t raise_open_file_limit(size_t wanted);

// While it lives, writing to a closed socket fails instead of ending the process.
class BrokenPipeGuard {
 public:
  BrokenPipeGuard();
  ~BrokenPipeGuard();
  BrokenPipeGuard(const BrokenPipeGuard&) = delete;
  BrokenPipeGuard& operator=(const BrokenPipeGuard&) = delete;

 private:
  void (*previous_)(int) = nullptr;
};

}  // namespace ridge
