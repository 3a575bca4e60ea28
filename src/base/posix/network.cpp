#include "base/network.h"

#include <openssl/ssl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

namespace ridge {

// A static OpenSSL would look for its configuration in a folder of the machine that built it.
void prepare_tls() { OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr); }

size_t raise_open_file_limit(size_t wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{std::clamp<rlim_t>(wanted, limit.rlim_cur, limit.rlim_max), limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

void reserve_port_for(uintptr_t socket) {
  const int yes = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

BrokenPipeGuard::BrokenPipeGuard() : previous_(std::signal(SIGPIPE, SIG_IGN)) {}

BrokenPipeGuard::~BrokenPipeGuard() { std::signal(SIGPIPE, previous_); }

}  // namespace ridge
