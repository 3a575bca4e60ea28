#include "base/secure_hash.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace ridge {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute a checksum; free some memory and try again");
}

EVP_MD_CTX* context(const std::shared_ptr<void>& state) { return static_cast<EVP_MD_CTX*>(state.get()); }

}  // namespace

SecureHash::SecureHash(Kind kind) : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(state_ && EVP_DigestInit_ex(context(state_), kind == Kind::Sha1 ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
}

void SecureHash::add(std::string_view bytes) {
  check(EVP_DigestUpdate(context(state_), bytes.data(), bytes.size()) == 1);
}

std::string SecureHash::finish() && {
  std::string hash(EVP_MD_CTX_get_size(context(state_)), '\0');
  check(EVP_DigestFinal_ex(context(state_), reinterpret_cast<unsigned char*>(hash.data()), nullptr) == 1);
  return hash;
}

}  // namespace ridge
