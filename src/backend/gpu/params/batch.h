#pragma once

// A batch as the kernels see it.

#include <cstdint>

namespace ridge::gpu::params {

inline constexpr uint32_t kPageTokens = 64;
inline constexpr uint32_t kMaxCandidates = 64;
inline constexpr uint32_t kMaxListed = 1024;
inline constexpr uint32_t kMaxDrafts = 31;

struct Row {
  uint32_t token;
  uint32_t span;
};

struct Span {
  uint32_t first_row;
  uint32_t rows;
  uint32_t position;
  uint32_t slot;
};

// For each axis of M-RoPE.
struct Lags {
  uint32_t x;
  uint32_t y;
  uint32_t z;
};

// What images change about a row; written only for batches that have any. A row's RoPE positions are its position minus
// the lags, so they follow when a draft head moves its span on.
struct Place {
  Lags lags;
  uint32_t end_of_image;  // as the function of that name
  Lags block_lags;        // of the first token of its block in sparse attention
  uint32_t block_start;
};

struct Drafting {
  uint32_t count;
  uint32_t seed_low;
  uint32_t seed_high;
  uint32_t position;
  float top_p;
  float min_p;
  uint32_t open_ended;
};

struct Output {
  uint32_t row;
  uint32_t candidates;
  float inverse_temperature;
  uint32_t first_adjustment;
  uint32_t adjustments;
  uint32_t mask_words;  // 0 if every token is allowed
  uint32_t listed;
  Drafting drafting;
};

struct Adjustment {
  uint32_t token;
  float penalty;
  float bias;
};

struct Candidate {
  uint32_t token;
  float logit;
};

struct Candidates {
  float log_sum_exp;
  Candidate best[64];
  uint32_t drafts[31];
};

}  // namespace ridge::gpu::params
