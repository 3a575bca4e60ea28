#include "text/bpe/vocabulary.h"

#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include "base/utf8.h"

namespace ridge {
namespace {

// The alphabet spells printable Latin-1 bytes as themselves, and the other 68, in order, from U+0100. -1: not a letter.
constexpr auto kByteOfLetter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
    bytes[is_printable ? byte : next++] = byte;
  }
  return bytes;
}();

// Of "<0xNN>".
std::optional<uint8_t> fallback_byte(std::string_view spelt) {
  uint8_t byte = 0;
  if (spelt.size() != 6 || !spelt.starts_with("<0x") || !spelt.ends_with('>')) return {};
  return std::from_chars(&spelt[3], &spelt[5], byte, 16).ptr == &spelt[5] ? std::optional(byte) : std::nullopt;
}

bool append_pieces(std::string_view spelt, std::string& bytes) {
  if (spelt.find(' ') != std::string_view::npos) return false;
  for (size_t space = 0; (space = spelt.find(kPieceSpace)) != std::string_view::npos;) {
    bytes.append(spelt.substr(0, space)) += ' ';
    spelt.remove_prefix(space + kPieceSpace.size());
  }
  bytes += spelt;
  return true;
}

}  // namespace

bool append_spelt_bytes(Alphabet alphabet, std::string_view spelt, std::string& bytes) {
  if (alphabet == Alphabet::Pieces) return append_pieces(spelt, bytes);
  for (size_t position = 0; position < spelt.size();) {
    const unicode::Character letter = unicode::decode(spelt, position);
    if (letter.code >= kByteOfLetter.size() || kByteOfLetter[letter.code] < 0) return false;
    bytes += static_cast<char>(kByteOfLetter[letter.code]);
    position += letter.size;
  }
  return true;
}

Vocabulary::Vocabulary(const BpeDefinition& definition)
    : starts_{0},
      is_control_(definition.tokens.size()),
      slots_(std::bit_ceil(2 * definition.tokens.size() + 1), kNoToken) {
  std::vector<const AddedToken*> added(definition.tokens.size());
  for (const AddedToken& token : definition.added) added.at(token.id) = &token;

  const bool has_fallback = definition.alphabet == Alphabet::Pieces;
  byte_tokens_.fill(kNoToken);
  for (uint32_t id = 0; id < definition.tokens.size(); ++id) {
    const std::string& spelt = definition.tokens[id];
    if (const std::optional<uint8_t> byte = has_fallback ? fallback_byte(spelt) : std::nullopt) {
      byte_tokens_[*byte] = id;
      block_ += static_cast<char>(*byte);
      starts_.push_back(block_.size());
      continue;
    }
    is_control_[id] = added[id] && added[id]->is_control;
    const bool can_merge = !spelt.empty() && !is_control_[id] && append_spelt_bytes(definition.alphabet, spelt, block_);
    if (!can_merge) block_.replace(starts_.back(), std::string::npos, added[id] ? added[id]->text : spelt);
    starts_.push_back(block_.size());
    if (can_merge) slots_[slot_of(bytes(id))] = id;
  }
  for (size_t byte = 0; byte < byte_tokens_.size() && !has_fallback; ++byte) {
    byte_tokens_[byte] = find(std::string(1, static_cast<char>(byte)));
  }
}

size_t Vocabulary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(text) & mask;
  while (slots_[slot] != kNoToken && bytes(slots_[slot]) != text) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace ridge
