#include "backend/gpu/batch_layout.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "graph/drafting.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kShallowestDepth = 256;

template <class Item>
BufferId add_list(Resources& resources, uint64_t count, Placement placement = Placement::Mapped) {
  return resources.add({.bytes = count * sizeof(Item), .placement = placement});
}

}  // namespace

BatchBuffers::BatchBuffers(Resources& resources, const Capacity& capacity, uint32_t vocabulary)
    : table_pages(ceil_div(capacity.context, kPageTokens)),
      mask_words(std::max(ceil_div(vocabulary, 32), 1U)),
      rows(add_list<params::Row>(resources, capacity.rows, Placement::Mirrored)),
      text_rows(add_list<params::Row>(resources, capacity.rows)),
      places(add_list<params::Place>(resources, capacity.rows)),
      spans(add_list<params::Span>(resources, capacity.spans, Placement::Mirrored)),
      kept_spans(add_list<params::Span>(resources, capacity.spans)),
      pages(add_list<uint32_t>(resources, uint64_t{capacity.spans} * table_pages, Placement::Mirrored)),
      outputs(add_list<params::Output>(resources, capacity.outputs)),
      adjustments(add_list<Adjustment>(resources, kMaxAdjustments)),
      masks(add_list<uint32_t>(resources, uint64_t{capacity.outputs} * mask_words)),
      listed(add_list<uint32_t>(resources, uint64_t{capacity.verified_rows} * kMaxListed)),
      candidates(add_list<params::Candidates>(resources, capacity.outputs, Placement::Host)) {}

BatchShape shape_of(const Batch& batch) {
  const auto spans = static_cast<uint32_t>(batch.spans.size());
  if (batch.pass == Pass::Keep) return {.rows = spans, .spans = spans, .pass = batch.pass};
  BatchShape shape{.depth = kShallowestDepth,
                   .outputs = static_cast<uint32_t>(batch.outputs.size()),
                   .pass = batch.pass,
                   .drafts = most_drafts(batch),
                   .ops = batch.ops,
                   .has_given_rows = !batch.embeddings.empty()};
  for (const Span& span : batch.spans) {
    shape.rows += span.rows;
    shape.longest_span = std::max(shape.longest_span, span.rows);
    shape.depth = std::max(shape.depth, std::bit_ceil(end_of_span(batch, shape.spans)));
    shape.spans += 1;
    shape.has_images |= !span.images.empty();
  }
  return shape;
}

}  // namespace ridge::gpu
