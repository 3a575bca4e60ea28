#include "text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "format/checkpoint.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/markers.h"
#include "text/bpe/merger.h"
#include "text/bpe/splitter.h"
#include "text/unicode/nfc.h"

namespace ridge {
namespace {

constexpr size_t kMaxTextBytes = 1 << 30;

bool wants_space(SpacePrefix prefix, std::string_view text, bool is_start) {
  if (text.empty() || prefix == SpacePrefix::Never) return false;
  if (prefix == SpacePrefix::Always) return true;
  return !text.starts_with(' ') && !text.starts_with(kPieceSpace) && (is_start || prefix == SpacePrefix::Missing);
}

}  // namespace

struct Tokenizer::Bpe {
  explicit Bpe(const BpeDefinition& definition)
      : vocabulary(definition),
        merger(definition, vocabulary),
        added(definition.added),
        splitter(definition),
        stop_tokens(find_stop_tokens(definition)),
        bos(definition.bos),
        eos(definition.eos),
        space_prefix(definition.space_prefix),
        applies_nfc(definition.applies_nfc),
        adds_bos(definition.adds_bos && definition.bos),
        ignores_merges(definition.ignores_merges),
        keeps_newlines(definition.keeps_newlines) {}

  void encode_plain(std::string_view text, std::vector<uint32_t>& tokens) const {
    splitter.split(text, [&](std::string_view piece) {
      const uint32_t whole = ignores_merges || (keeps_newlines && piece[0] == '\n') ? vocabulary.find(piece) : kNoToken;
      if (whole == kNoToken) return merger.merge(piece, tokens);
      tokens.push_back(whole);
    });
  }

  std::vector<uint32_t> encode(const MarkedText& text, bool continues) const {
    if (text.size() > kMaxTextBytes) {
      throw InputError("the text is larger than {}; shorten it", format_bytes(kMaxTextBytes));
    }
    std::vector<uint32_t> tokens;
    for (size_t done = 0;;) {
      const std::optional<AddedTokens::Match> match = added.next_match(text, done);
      const std::string_view plain =
          std::string_view(text.str()).substr(0, match ? match->begin : text.size()).substr(done);
      if ((done > 0 || !continues) && wants_space(space_prefix, plain, done == 0)) {
        encode_plain(" " + std::string(plain), tokens);
      } else {
        encode_plain(plain, tokens);
      }
      if (!match) return tokens;
      tokens.push_back(match->id);
      done = match->end;
    }
  }

  Vocabulary vocabulary;
  Merger merger;
  AddedTokens added;
  Splitter splitter;
  std::vector<uint32_t> stop_tokens;
  std::optional<uint32_t> bos;
  std::optional<uint32_t> eos;
  SpacePrefix space_prefix;
  bool applies_nfc;
  bool adds_bos;
  bool ignores_merges;
  bool keeps_newlines;
};

Tokenizer::Tokenizer(const Checkpoint& checkpoint) : Tokenizer(read_tokenizer(checkpoint)) {}

Tokenizer::Tokenizer(const BpeDefinition& definition) : bpe_(std::make_shared<const Bpe>(definition)) {}

std::vector<uint32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<uint32_t> tokens = encode(MarkedText::trusted(std::string(text)));
  ensure_bos(tokens);
  return tokens;
}

std::vector<uint32_t> Tokenizer::encode(const MarkedText& text) const { return bpe_->encode(text, false); }
std::vector<uint32_t> Tokenizer::encode_continuation(const MarkedText& text) const { return bpe_->encode(text, true); }

std::string Tokenizer::normalised(std::string_view text) const {
  return bpe_->applies_nfc ? unicode::to_nfc(text) : std::string(text);
}

void Tokenizer::ensure_bos(std::vector<uint32_t>& tokens) const {
  if (bpe_->adds_bos && (tokens.empty() || tokens.front() != bpe_->bos)) tokens.insert(tokens.begin(), *bpe_->bos);
}

uint32_t Tokenizer::size() const { return bpe_->vocabulary.size(); }

std::string_view Tokenizer::bytes(uint32_t token) const { return token < size() ? bpe_->vocabulary.bytes(token) : ""; }

std::optional<uint32_t> Tokenizer::find(std::string_view bytes) const {
  if (const auto added = bpe_->added.find(bytes)) return added;
  const uint32_t token = bpe_->vocabulary.find(bytes);
  return token == kNoToken ? std::nullopt : std::optional(token);
}

bool Tokenizer::is_control(uint32_t token) const { return token < size() && bpe_->vocabulary.is_control(token); }
bool Tokenizer::puts_space_first() const { return bpe_->space_prefix != SpacePrefix::Never; }
std::optional<uint32_t> Tokenizer::bos() const { return bpe_->bos; }
std::optional<uint32_t> Tokenizer::eos() const { return bpe_->eos; }
std::span<const uint32_t> Tokenizer::stop_tokens() const { return bpe_->stop_tokens; }
bool Tokenizer::is_stop(uint32_t token) const { return std::ranges::binary_search(bpe_->stop_tokens, token); }

std::string StreamDecoder::push(uint32_t token) {
  held_ += tokenizer_.bytes(token);
  if (std::exchange(drops_space_, false) && held_.starts_with(' ')) held_.erase(0, 1);
  const std::string_view finished = unicode::without_unfinished_end(held_);
  std::string text = unicode::as_utf8(finished);
  held_.erase(0, finished.size());
  return text;
}

std::string StreamDecoder::finish() { return unicode::as_utf8(std::exchange(held_, {})); }

}  // namespace ridge
