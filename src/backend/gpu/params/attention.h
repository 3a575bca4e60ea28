#pragma once

// The kernels of attention.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct HeadConstants {
  uint32_t head_size;
  uint32_t group;  // query heads for each cache head
  uint32_t kv_heads;
};

// Of a quantised KV mode (graph/kv_modes.h).
struct CodeConstants {
  uint32_t key_bits;
  float bend;
};

struct WindowConstants {
  uint32_t window;  // 0 for none
  Flag on_copy;     // the span is too long for its ring, and runs on a copy
  Flag paged;       // there is no ring, in spite of a window
  Flag both_ways;   // the op is not causal
  Flag uncached;    // each span has the next pages of a scratch buffer
};

// Normalises queries and keys, applies RoPE, and writes keys and values to the cache.
struct AttentionInput {
  struct Constants {
    HeadConstants heads;
    CodeConstants codes;
    WindowConstants window;
    Flag query_norm;
    Flag key_norm;
    float value_epsilon;  // negative if values are not normalised
    uint32_t pairs;       // that RoPE turns
    Flag adjacent_pairs;
    float reach;
    uint32_t rotation_run;
    Flag on_axes;  // M-RoPE, in a batch with images
    float growth_rate;
    uint32_t growth_period;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In pages;
    In places;
    // A quad for each thread of the query's norm, the key's norm and the rotation's factors; then RoPE's frequencies
    // and its axes.
    In constants;
    In query_sources;
    In key_sources;
    In value_sources;
    Out queries;
    Out keys;
    Out values;
  } buffers;
  struct Arguments {
    View query;
    View key;
    View value;
    uint32_t query_head_stride;
    uint32_t query_rows;  // for each cache head
    uint32_t table_pages;
    float query_epsilon;
    float key_epsilon;
    float magnitude;
    uint32_t first_head;  // counting the queries' heads, and then the cache's
  } arguments;
};

// Flash attention of a tile of queries over one split of the keys.
struct Flash {
  struct Constants {
    HeadConstants heads;
    CodeConstants codes;
    WindowConstants window;
    uint32_t rows;           // of queries in a workgroup
    uint32_t parts;          // subgroups that divide the head's values between them
    uint32_t size;           // of a matrix instruction
    Flag compact;            // with matrices: less shared memory, for two more barriers a step
    LayoutConstants layout;  // only for the direct variants
    Flag mostly_empty;       // likewise: the subgroups that have no queries then only help with staging
    Flag whole_images;       // a query sees the rest of its image
  } constants;
  struct Buffers {
    In spans;
    In pages;
    In places;
    In queries;
    In keys;
    In values;
    InOut partials;
    InOut statistics;
    InOut lane_sums;
  } buffers;
  struct Arguments {
    uint32_t query_rows;
    uint32_t table_pages;
    uint32_t splits;
    Passes passes;
  } arguments;
};

// Joins the splits' results, and applies the gate.
struct AttentionOutput {
  struct Constants {
    HeadConstants heads;
    uint32_t rows;  // of Flash's tiles
    Flag gated;
    uint32_t gate_stride;  // between heads
    Flag has_sinks;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In partials;
    In statistics;
    In gate_sources;
    In sinks;
    Out results;
    RoundingBuffers rounding;
  } buffers;
  struct Arguments {
    View gates;
    View result;
    uint32_t first_sink;
    uint32_t splits;
    Rounding rounding;
  } arguments;
};

// Copies a window's pages from its ring to the longer copy, or back.
struct CopyRing {
  struct Constants {
    uint32_t window;
    Flag back;
  } constants;
  struct Buffers {
    In spans;
    In key_sources;
    In value_sources;
    Out keys;
    Out values;
  } buffers;
  struct Arguments {
    uint32_t key_words;  // of a page
    uint32_t value_words;
  } arguments;
};

}  // namespace ridge::gpu::params
