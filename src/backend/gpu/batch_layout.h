#pragma once

// The buffers through which kernels see a batch, and the shape that decides its dispatches.

#include <cstdint>

#include "backend/gpu/params/batch.h"
#include "backend/gpu/resources.h"
#include "graph/batch.h"

namespace ridge::gpu {

static_assert(params::kPageTokens == kPageTokens && params::kMaxListed == kMaxListed);
static_assert(sizeof(params::Candidates::best) == kMaxCandidates * sizeof(Candidate));
static_assert(sizeof(params::Candidates::drafts) == kMaxDrafts * sizeof(uint32_t));
static_assert(sizeof(params::Adjustment) == sizeof(Adjustment));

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
