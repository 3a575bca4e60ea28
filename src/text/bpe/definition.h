// A tokenizer's description, in one form for GGUF and tokenizer.json.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ridge {

class Checkpoint;

// A token that is cut out of the text before anything else happens.
struct AddedToken {
  std::string text;
  uint32_t id = 0;
  bool is_control = false;
  bool strips_left = false;  // it swallows the white space beside it
  bool strips_right = false;
};

// One step of pre-tokenization: it cuts each piece so far into the pattern's matches and the gaps between them.
struct SplitRule {
  std::string pattern;  // empty: no cuts
  bool drops_gaps = false;
  bool adds_prefix_space = false;
};

// How tokens and merges are spelt, and what merging starts from.
enum class Alphabet {
  Bytes,   // a printable letter for each byte
  Pieces,  // SentencePiece's: characters, with U+2581 for a space; one that has no token becomes <0xNN> tokens
};

// Where SentencePiece puts a space before the text, so that a first word is spelt like any other.
enum class SpacePrefix {
  Never,
  First,    // at the very start, unless a space is there
  Missing,  // also after each added token, unless a space is there
  Always,   // at the start and after each added token
};

// A BPE tokenizer as its file describes it.
struct BpeDefinition {
  std::vector<std::string> tokens;                          // by id; empty for one that is unused or only added
  std::vector<std::pair<std::string, std::string>> merges;  // earliest first
  std::vector<double> scores;  // by id, in place of merges: the pair that forms the best-scoring token is joined first
  Alphabet alphabet = Alphabet::Bytes;
  std::vector<AddedToken> added;
  std::vector<SplitRule> splits;
  SpacePrefix space_prefix = SpacePrefix::Never;
  bool applies_nfc = false;
  bool ignores_merges = false;  // a piece that is itself a token is not merged
  bool keeps_newlines = false;  // the same, but only for a piece of newlines
  bool adds_bos = false;
  std::optional<uint32_t> bos;
  std::optional<uint32_t> eos;
  std::vector<uint32_t> stop_tokens;

  // Takes the form "left right".
  void add_merge(std::string_view merge);
  // Skips ids that are not in the vocabulary, which publishers leave in such lists.
  void add_stop_tokens(const std::vector<int64_t>& ids);
};

inline constexpr std::string_view kPieceSpace = "\u2581";
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Publishers leave some turn markers unflagged, such as DeepSeek's <｜User｜> and Gemma's <|tool_call> and
// <tool_call|>.
bool looks_like_control(std::string_view text);

// Reads the `prepend_scheme` of a Metaspace pre-tokenizer. Throws InputError if it is unknown.
SpacePrefix space_prefix_named(std::string_view scheme);

// Throws InputError unless `id` is below `limit`.
uint32_t checked_token_id(int64_t id, size_t limit);

// Also true of an HFQ file that hipfire made from a GGUF.
bool has_gguf_tokenizer(const Checkpoint& checkpoint);

// The name by which a GGUF asks for the definition's way of splitting text, if it has one.
std::optional<std::string_view> gguf_pretokenizer(const BpeDefinition& definition);

BpeDefinition read_tokenizer(const Checkpoint& checkpoint);
BpeDefinition read_gguf_tokenizer(const Checkpoint& checkpoint);
BpeDefinition read_tokenizer_json(const Checkpoint& checkpoint);

}  // namespace ridge
