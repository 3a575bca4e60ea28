// Maps between token ids and their bytes.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/definition.h"

namespace ridge {

inline constexpr uint32_t kNoToken = UINT32_MAX;

// Appends the bytes that a string of the alphabet stands for. Returns false if it has other characters.
bool append_spelt_bytes(Alphabet alphabet, std::string_view spelt, std::string& bytes);

// Every token's bytes in one block, with a hash table from bytes to id.
class Vocabulary {
 public:
  explicit Vocabulary(const BpeDefinition& definition);

  uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }
  std::string_view bytes(uint32_t id) const { return {&block_[starts_[id]], starts_[id + 1] - starts_[id]}; }
  bool is_control(uint32_t id) const { return is_control_[id]; }

  // Finds only tokens that merging may give, so never a control token. Otherwise kNoToken.
  uint32_t find(std::string_view text) const { return slots_[slot_of(text)]; }
  // The token that stands for one byte where no other does, or kNoToken.
  uint32_t byte_token(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }

 private:
  size_t slot_of(std::string_view text) const;

  std::string block_;
  std::vector<size_t> starts_;
  std::vector<bool> is_control_;
  std::vector<uint32_t> slots_;
  std::array<uint32_t, 256> byte_tokens_{};
};

}  // namespace ridge
