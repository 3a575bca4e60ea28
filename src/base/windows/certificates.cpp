#include "base/certificates.h"

#include <mbedtls/x509_crt.h>

#include <memory>

#include "base/windows/win32.h"
// It needs windows.h first.
#include <wincrypt.h>

namespace ridge {
namespace {

struct Release {
  void operator()(HCERTSTORE store) const { CertCloseStore(store, 0); }
  void operator()(PCCERT_CONTEXT certificate) const { CertFreeCertificateContext(certificate); }
  void operator()(PCCERT_CHAIN_CONTEXT chain) const { CertFreeCertificateChain(chain); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

Owned<const CERT_CONTEXT> add_to(HCERTSTORE store, const mbedtls_x509_crt& certificate) {
  PCCERT_CONTEXT added = nullptr;
  CertAddEncodedCertificateToStore(store, X509_ASN_ENCODING, certificate.raw.p, certificate.raw.len,
                                   CERT_STORE_ADD_ALWAYS, &added);
  return Owned<const CERT_CONTEXT>(added);
}

Owned<const CERT_CHAIN_CONTEXT> chain_to_root(PCCERT_CONTEXT leaf, HCERTSTORE intermediates) {
  std::string purpose = szOID_PKIX_KP_SERVER_AUTH;
  char* purposes[] = {purpose.data()};
  CERT_CHAIN_PARA wanted{.cbSize = sizeof wanted, .RequestedUsage = {USAGE_MATCH_TYPE_AND, {1, purposes}}};
  PCCERT_CHAIN_CONTEXT chain = nullptr;
  CertGetCertificateChain(nullptr, leaf, nullptr, intermediates, &wanted, 0, nullptr, &chain);
  return Owned<const CERT_CHAIN_CONTEXT>(chain);
}

Trust ask_windows(const void* sent, const std::string& host) {
  const auto* first = static_cast<const mbedtls_x509_crt*>(sent);
  const Owned<void> store(CertOpenStore(CERT_STORE_PROV_MEMORY, 0, 0, 0, nullptr));
  if (first == nullptr || !store) return Trust::Withheld;
  const Owned<const CERT_CONTEXT> leaf = add_to(store.get(), *first);
  if (!leaf) return Trust::Withheld;
  for (const mbedtls_x509_crt* next = first->next; next != nullptr; next = next->next) add_to(store.get(), *next);
  const Owned<const CERT_CHAIN_CONTEXT> chain = chain_to_root(leaf.get(), store.get());
  if (!chain || chain->TrustStatus.dwErrorStatus != CERT_TRUST_NO_ERROR) return Trust::Withheld;

  std::wstring name = wide(host);
  SSL_EXTRA_CERT_CHAIN_POLICY_PARA server{};
  server.cbSize = sizeof server;
  server.dwAuthType = AUTHTYPE_SERVER;
  server.pwszServerName = name.data();
  CERT_CHAIN_POLICY_PARA policy{.cbSize = sizeof policy, .pvExtraPolicyPara = &server};
  CERT_CHAIN_POLICY_STATUS status{.cbSize = sizeof status};
  if (CertVerifyCertificateChainPolicy(CERT_CHAIN_POLICY_SSL, chain.get(), &policy, &status) == FALSE)
    return Trust::Withheld;
  if (status.dwError == static_cast<DWORD>(CERT_E_CN_NO_MATCH)) return Trust::OtherHost;
  return status.dwError == 0 ? Trust::Granted : Trust::Withheld;
}

}  // namespace

TrustedCertificates system_certificates() { return {.ask_system = ask_windows}; }

}  // namespace ridge
