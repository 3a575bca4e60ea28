#include "hub/checksum.h"

#include <openssl/evp.h>

#include <array>

namespace ridge::hub {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute a checksum; free some memory and try again");
}

}  // namespace

Checksum::Checksum(const RemoteFile& file) : expected_(file.hash), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool git_object = expected_.size() == 40;
  check(context_ && EVP_DigestInit_ex(context_.get(), git_object ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
  if (git_object) add(format_text("blob {}", file.size) + '\0');
}

void Checksum::add(std::string_view bytes) { check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1); }

bool Checksum::matches() && {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  std::string digits;
  for (unsigned i = 0; i < size; ++i) digits += format_text("{:02x}", digest[i]);
  return digits == expected_;
}

}  // namespace ridge::hub
