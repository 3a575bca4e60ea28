#pragma once

// Draws tokens from logits, with penalties, temperature, top-k, top-p and min-p.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/batch.h"
#include "graph/drafting.h"

namespace ridge {

// Applied as transformers does: penalties, temperature, top-k, top-p, min-p. The defaults are for models that publish
// no values.
struct SamplingSettings {
  float temperature = 0.8F;  // 0 takes the likeliest token
  uint32_t top_k = 40;       // 0 keeps all
  float top_p = 0.95F;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;  // this and the next count the whole reply, and not the prompt
  float frequency_penalty = 0;
  uint32_t penalty_window = 64;  // the latest tokens, prompt included, which the repeat penalty counts
  uint64_t seed = 0;
  std::map<uint32_t, float> logit_bias;
  std::vector<uint32_t> suppressed_tokens;  // never drawn, whatever their bias
};

struct SamplingDefaults;

// The settings, with those values that are given.
SamplingSettings with_values(SamplingSettings settings, const SamplingDefaults& given);

// What a device would find in this row, if the output had no adjustments and no mask.
Candidates candidates_in(std::span<const float> logits, const Output& wanted);

// Draws one reply's tokens. The device finds a few candidates, which nearly always settle the draw; the whole row
// of logits is read only when they do not, so the distribution is exact either way. A draw's noise follows from
// the seed and from how many tokens have been observed, so a drafter can use the same.
class Sampler {
 public:
  using ReadLogits = std::function<void(std::span<float>)>;

  Sampler(const SamplingSettings& settings, uint32_t vocabulary_size);

  // Tells the penalties of tokens that the sequence has gained. Those before the first draw are the prompt.
  void observe(std::span<const uint32_t> tokens);

  // What to ask of the device for this row. The adjustments come by rising token.
  Output request(uint32_t row) const;
  // The same for a drafter, which is to guess so many of the next tokens.
  Output draft_request(uint32_t count) const;
  // Whether a request lists so many tokens that it is worth making while the layers run.
  bool has_long_request() const;

  // For a row that is picked before its penalties and mask are known: how many candidates usually suffice for `sift`.
  uint32_t candidates_to_sift() const;
  // What `draw` needs of the device's answer to `wanted`, from the candidates of the same row without adjustments and
  // mask. Empty if a token outside those might belong there.
  std::optional<Candidates> sift(const Candidates& plain, const Output& wanted) const;

  // Throws Error if the logits are not finite.
  uint32_t draw(const Candidates& candidates, const ReadLogits& read_logits);

  // Draws again from the same row, without some tokens. Empty if the mask leaves no other.
  std::optional<uint32_t> draw_other(std::span<const uint32_t> barred, const ReadLogits& read_logits);

  // The row's logits with all penalties and biases, also those that the device was not asked for.
  std::vector<float> adjusted_row(const ReadLogits& read_logits) const;

 private:
  struct Marks {
    uint32_t in_window = 0;
    uint32_t in_reply = 0;
    float bias = 0;
  };

  bool greedy() const;
  bool is_open_ended() const { return !greedy() && top_k_ > kMaxCandidates; }
  bool adjusts_on_host() const;
  Adjustment adjustment(uint32_t token, const Marks& marks) const;
  Output plain_request(uint32_t row) const;
  uint32_t choose(const Candidates& candidates, const ReadLogits& read_logits);
  uint32_t draw_from_row(std::span<const float> logits, size_t leading, const TokenRace& start) const;

  SamplingSettings settings_;
  uint32_t vocabulary_size_;
  uint32_t top_k_;  // 1 to the vocabulary's size
  uint32_t position_ = 0;
  uint32_t draws_ = 0;  // at that position
  bool is_replying_ = false;
  std::deque<uint32_t> window_;
  std::map<uint32_t, Marks> marks_;  // of the tokens whose logits change
};

}  // namespace ridge
