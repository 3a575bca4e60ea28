#pragma once

// What an HTTPS client and an HTTP server need from the operating system.

#include <cstddef>
#include <string>

namespace ridge {

// A bundle of certificates, or a folder of them. At most one is set.
struct TrustedCertificates {
  std::string file;
  std::string folder;
};

// The certificates that the standard variables name, or else the distribution's. A static OpenSSL cannot find these
// itself, since it knows only the build machine's paths.
TrustedCertificates trusted_certificates();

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
  void (*previous_)(int);
};

}  // namespace ridge
