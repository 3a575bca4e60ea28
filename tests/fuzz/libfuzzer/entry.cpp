#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "fuzz/targets.h"

namespace {

const ridge::fuzz::Target* chosen = nullptr;

}  // namespace

// libFuzzer leaves options with two dashes to us.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const ridge::fuzz::Target& target : ridge::fuzz::kTargets) {
    for (const char* word : std::span(*words, *count)) {
      if (word == "--parser=" + std::string(target.name)) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  std::fputs("there is no such parser; give --parser= the name of a folder in tests/fuzz/seeds\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  chosen->read_or_refuse({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
