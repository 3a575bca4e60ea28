#pragma once

// Writes GGUF files of tiny random models, with a tokenizer of eight letters and a chat template. None ever stops.

#include <cstdint>
#include <filesystem>

namespace ridge::test {

enum class Tiny { Dense, Experts, Hybrid };

inline constexpr uint32_t kTinyContext = 256;

void write_tiny_model(const std::filesystem::path& path, Tiny kind);

}  // namespace ridge::test
