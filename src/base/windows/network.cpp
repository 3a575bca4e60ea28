#include "base/network.h"

#include <winsock2.h>

namespace ridge {

void prepare_tls() {}

// Here SO_REUSEADDR would let any program take the port, and a restart does not need it.
void reserve_port_for(uintptr_t socket) {
  const BOOL yes = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&yes), sizeof yes);
}

// Windows has no such limit, and no signal for a closed socket.
size_t raise_open_file_limit(size_t wanted) { return wanted; }

BrokenPipeGuard::BrokenPipeGuard() = default;

BrokenPipeGuard::~BrokenPipeGuard() {}

}  // namespace ridge
