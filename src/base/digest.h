// Hashes that identify contents.

#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace ridge {

// 128 bits of XXH3. It tells contents apart and finds damage, at the speed of memory; it is not cryptographic.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  // The digest of everything so far, followed by more data.
  Digest then(std::span<const std::byte> bytes) const;
  Digest then(std::string_view text) const { return then(std::as_bytes(std::span(text))); }

  auto operator<=>(const Digest&) const = default;
};

}  // namespace ridge
