// Which servers' certificates are trusted.

#pragma once

#include <string>

namespace ridge {

enum class Trust { Granted, Withheld, OtherHost };

// Exactly one is set.
struct TrustedCertificates {
  std::string file;  // a bundle
  std::string folder;

  // Asks Windows, which fetches most of its roots only when a chain needs them. `chain` is the TLS library's own
  // object for the server's certificate.
  Trust (*ask_system)(const void* chain, const std::string& host) = nullptr;
};

// The certificates that the standard variables name, or else the system's.
TrustedCertificates trusted_certificates();

TrustedCertificates system_certificates();

}  // namespace ridge
