// Cryptographic hashes, with the processor's instructions for them.

#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace ridge {

// Every failure is an Error.
class SecureHash {
 public:
  enum class Kind { Sha1, Sha256 };

  explicit SecureHash(Kind kind);

  void add(std::string_view bytes);
  // The bytes of the hash.
  std::string finish() &&;

 private:
  std::shared_ptr<void> state_;
};

}  // namespace ridge
