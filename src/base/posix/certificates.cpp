#include "base/certificates.h"

#include <filesystem>

namespace ridge {

// A static OpenSSL cannot find these itself, since it knows only the build machine's paths.
TrustedCertificates system_certificates() {
  std::error_code ignored;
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

}  // namespace ridge
