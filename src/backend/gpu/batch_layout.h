#pragma once

// A batch as the shaders see it. kernels/common/batch.glsl has the same structs.

#include <array>
#include <cstdint>

#include "backend/gpu/resources.h"
#include "graph/batch.h"

namespace ridge::gpu {

struct DeviceRow {
  uint32_t token;
  uint32_t span;
};

struct DeviceSpan {
  uint32_t first_row;
  uint32_t rows;
  uint32_t position;
  uint32_t slot;
};

// A row's RoPE positions are its position minus the lags, so they follow when a draft head moves its span on.
struct DevicePlace {
  std::array<uint32_t, 3> lags;
  uint32_t end_of_image;               // as the function of that name
  std::array<uint32_t, 3> block_lags;  // of the first token of its block in sparse attention
  uint32_t block_start;
};

struct DeviceDrafting {
  uint32_t count;
  uint32_t seed_low;
  uint32_t seed_high;
  uint32_t position;
  float top_p;
  float min_p;
  uint32_t open_ended;
};

struct DeviceOutput {
  uint32_t row;
  uint32_t candidates;
  float inverse_temperature;
  uint32_t first_adjustment;
  uint32_t adjustments;
  uint32_t mask_words;  // 0 if every token is allowed
  uint32_t listed;
  DeviceDrafting drafting;
};

struct DeviceCandidates {
  float log_sum_exp;
  std::array<Candidate, kMaxCandidates> best;
  std::array<uint32_t, kMaxDrafts> drafts;
};

struct BatchBuffers {
  BatchBuffers(Resources& resources, const Capacity& capacity, uint32_t vocabulary);

  // Pass::Keep may still run when the host writes the next batch, so it reads no other list.
  BufferId spans_of(Pass pass) const { return pass == Pass::Keep ? kept_spans : spans; }

  uint32_t table_pages;  // entries of `pages` for each span
  uint32_t mask_words;   // of `masks` for each output
  BufferId rows;
  BufferId text_rows;  // with BatchShape::has_given_rows: the same, but those have a token that no table holds
  BufferId places;     // with BatchShape::has_images
  BufferId spans;
  BufferId kept_spans;
  BufferId pages;
  BufferId outputs;
  BufferId adjustments;
  BufferId masks;
  BufferId listed;  // kMaxListed for each output
  BufferId candidates;
};

// Where a product of a few tokens wants its inputs rounded to, and how.
struct RoundedRows {
  BufferId buffer = 0;
  std::optional<BufferId> weights;
  uint32_t units = 0;
  uint32_t together_bits = 0;

  auto operator<=>(const RoundedRows&) const = default;
};

// All that dispatches depend on. Batches of one shape replay the same commands.
struct BatchShape {
  uint32_t rows = 0;
  uint32_t spans = 0;
  uint32_t longest_span = 0;
  uint32_t depth = 0;  // a power of two that no span's end passes
  uint32_t outputs = 0;
  Pass pass = Pass::Read;
  uint32_t drafts = 0;  // the most that an output asks for
  OpRange ops;
  bool has_images = false;  // in any of its sequences, be they read already
  bool has_given_rows = false;

  // These differ from op to op.
  uint32_t draft = 0;         // which of a draft head's run
  bool only_appends = false;  // for attention
  bool input_is_rounded = false;
  std::optional<RoundedRows> rounded_output;  // for the next op

  auto operator<=>(const BatchShape&) const = default;
};

BatchShape shape_of(const Batch& batch);

}  // namespace ridge::gpu
