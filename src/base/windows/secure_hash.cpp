#include "base/secure_hash.h"

#include <algorithm>

#include "base/error.h"
#include "base/windows/win32.h"
// It needs the header above.
#include <bcrypt.h>

namespace ridge {
namespace {

void check(NTSTATUS status) {
  if (!BCRYPT_SUCCESS(status)) throw Error("Windows cannot compute a checksum; free some memory and try again");
}

}  // namespace

SecureHash::SecureHash(Kind kind) {
  BCRYPT_ALG_HANDLE algorithm = nullptr;
  check(BCryptOpenAlgorithmProvider(&algorithm, kind == Kind::Sha1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM,
                                    nullptr, 0));
  BCRYPT_HASH_HANDLE hash = nullptr;
  const NTSTATUS status = BCryptCreateHash(algorithm, &hash, nullptr, 0, nullptr, 0, 0);
  state_ = {hash, [algorithm](void* made) {
              BCryptDestroyHash(made);
              BCryptCloseAlgorithmProvider(algorithm, 0);
            }};
  check(status);
}

void SecureHash::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const ULONG count = std::min<size_t>(bytes.size(), MAXLONG);
    check(BCryptHashData(state_.get(), reinterpret_cast<UCHAR*>(const_cast<char*>(bytes.data())), count, 0));
    bytes.remove_prefix(count);
  }
}

std::string SecureHash::finish() && {
  ULONG size = 0;
  ULONG written = 0;
  check(BCryptGetProperty(state_.get(), BCRYPT_HASH_LENGTH, reinterpret_cast<UCHAR*>(&size), sizeof size, &written, 0));
  std::string hash(size, '\0');
  check(BCryptFinishHash(state_.get(), reinterpret_cast<UCHAR*>(hash.data()), size, 0));
  return hash;
}

}  // namespace ridge
