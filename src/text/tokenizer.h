// Turns text into token ids and back.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace ridge {

class Checkpoint;
struct BpeDefinition;

// BPE over bytes, or over SentencePiece's characters. It accepts any bytes. Copies are cheap, and any number of threads
// may use one at once.
class Tokenizer {
 public:
  // Throws InputError if the checkpoint has no tokenizer, or one of another kind.
  explicit Tokenizer(const Checkpoint& checkpoint);
  explicit Tokenizer(const BpeDefinition& definition);

  // A raw prompt: control tokens are recognised everywhere, and BOS leads, once, if the model wants it.
  std::vector<uint32_t> encode(std::string_view text) const;
  // Adds no BOS, and recognises control tokens only outside the user's text.
  std::vector<uint32_t> encode(const MarkedText& text) const;
  // The same for text that follows other text, and so gets no space put before it.
  std::vector<uint32_t> encode_continuation(const MarkedText& text) const;
  // Makes the tokens start with BOS if the model wants that and they do not.
  void ensure_bos(std::vector<uint32_t>& tokens) const;

  // Valid UTF-8 as `encode` rewrites it before anything else.
  std::string normalised(std::string_view text) const;
  bool puts_space_first() const;

  // A model may have more rows of logits than its tokenizer has tokens. Those rows have no bytes.
  uint32_t size() const;
  // May end inside a UTF-8 character: show text through a StreamDecoder.
  std::string_view bytes(uint32_t token) const;
  std::optional<uint32_t> find(std::string_view bytes) const;
  bool is_control(uint32_t token) const;

  std::optional<uint32_t> bos() const;
  std::optional<uint32_t> eos() const;
  // The tokens that end a reply.
  std::span<const uint32_t> stop_tokens() const;
  bool is_stop(uint32_t token) const;

 private:
  struct Bpe;
  std::shared_ptr<const Bpe> bpe_;
};

// Turns tokens into valid UTF-8, one at a time. Bytes that form no character become U+FFFD.
class StreamDecoder {
 public:
  // A chat's reply starts a text, so the space that some tokenizers put before one is dropped. A completion does not.
  explicit StreamDecoder(const Tokenizer& tokenizer, bool starts_text = false)
      : tokenizer_(tokenizer), drops_space_(starts_text && tokenizer.puts_space_first()) {}

  // The text that this token completes. The start of a character is held back until its end arrives.
  std::string push(uint32_t token);
  // What is still held back. The decoder can then be used again.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool drops_space_;
  std::string held_;
};

}  // namespace ridge
