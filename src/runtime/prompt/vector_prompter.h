#pragma once

// Turns texts into the tokens that an embedding or reranking model reads.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "format/checkpoint.h"
#include "model/model.h"

namespace ridge {

// A query with a document.
struct RankingPrompt {
  std::vector<uint32_t> tokens;
  size_t whole_length = 0;  // before it was cut
};

// Any number of threads may use it at once.
class VectorPrompter {
 public:
  // Throws InputError for a chat model, or one whose tokenizer cannot be used.
  static std::unique_ptr<VectorPrompter> open(const Checkpoint& checkpoint);
  virtual ~VectorPrompter() = default;

  // To be embedded. As in a raw prompt, control tokens are recognised. The last token is a marker, to be kept if the
  // rest is cut.
  virtual std::vector<uint32_t> encode(std::string_view text) const = 0;

  // Whether the tokens have the markers that `encode` puts around a text.
  virtual bool is_framed(std::span<const uint32_t> tokens) const = 0;

  // Gives the prompt of the query with each document, cut to at most `limit` tokens. Both texts stay text, so a
  // document cannot forge a verdict. The function must not outlive this object.
  using Pairing = std::function<RankingPrompt(std::string_view document)>;
  virtual Pairing pair_with(std::string_view query, uint32_t limit) const = 0;

  virtual RankingTokens ranking_tokens() const = 0;
};

}  // namespace ridge
