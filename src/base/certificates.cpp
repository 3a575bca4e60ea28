#include "base/certificates.h"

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
  return system_certificates();
}

}  // namespace ridge
