#include "base/network.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/environment.h"

namespace ridge {

TrustedCertificates trusted_certificates() {
  std::error_code ignored;
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR"}) {
    const std::optional<std::string> path = environment_variable(name);
    if (!path) continue;
    if (std::filesystem::is_directory(*path, ignored)) return {.folder = *path};
    return {.file = *path};
  }
  for (const char* bundle : {
           "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
           "/etc/ssl/ca-bundle.pem",                             // openSUSE
           "/etc/ssl/cert.pem",                                  // Alpine, Void
       }) {
    if (std::filesystem::exists(bundle, ignored)) return {.file = bundle};
  }
  return {.folder = "/etc/ssl/certs"};
}

size_t raise_open_file_limit(size_t wanted) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{std::clamp<rlim_t>(wanted, limit.rlim_cur, limit.rlim_max), limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

BrokenPipeGuard::BrokenPipeGuard() : previous_(std::signal(SIGPIPE, SIG_IGN)) {}

BrokenPipeGuard::~BrokenPipeGuard() { std::signal(SIGPIPE, previous_); }

}  // namespace ridge
