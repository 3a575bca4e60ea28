#pragma once

// The kernels of sparse attention.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

inline constexpr uint32_t kSparseRows = 16;  // of a tile, for the query heads of a group

struct SparseConstants {
  uint32_t head_size;
  uint32_t group;  // query heads for each cache head
  uint32_t kv_heads;
  Flag coded;
  uint32_t index_size;
  uint32_t index_heads;
  uint32_t budget;  // blocks that a token selects
  uint32_t lines;   // blocks in the working set, if this step uses one
};

struct BatchListBuffers {
  In spans;
  In rows;
  In pages;
};

struct SparseArguments {
  uint32_t table_pages;
  uint32_t query_rows;  // for each cache head
  uint32_t first_row;   // of the round
  uint32_t end_row;
  uint32_t score_pitch;
  uint32_t splits;
  View query;
  View key;
  View value;
  View index_query;
  View index_key;
  View result;
  float query_epsilon;
  float key_epsilon;
  float index_query_epsilon;
  float index_key_epsilon;
  float magnitude;
};

// Normalises queries and keys, applies RoPE, and writes to the cache and the index.
struct SparseInput {
  struct Constants {
    SparseConstants layer;
    uint32_t pairs;  // that RoPE turns
    uint32_t rotation_run;
    Flag on_axes;  // M-RoPE, in a batch with images
  } constants;
  struct Buffers {
    BatchListBuffers batch;
    In places;
    In constants;
    In sources;
    Out queries;
    Out index_queries;
    Out cells;
    Out block_keys;
    InOut ring;
    Out tags;
  } buffers;
  SparseArguments arguments;
};

// Copies a span's blocks between the host's memory and the mirror.
struct SparseCopy {
  struct Constants {
    SparseConstants layer;
    Flag own;  // the blocks of the span's own tokens, and not of earlier ones
  } constants;
  struct Buffers {
    BatchListBuffers batch;
    In sources;
    Out targets;
  } buffers;
  SparseArguments arguments;
};

// Scores every block for each token.
struct SparseScore {
  struct Constants {
    SparseConstants layer;
    uint32_t tokens;  // of a workgroup
  } constants;
  struct Buffers {
    BatchListBuffers batch;
    In index_queries;
    In block_keys;
    Out scores;
  } buffers;
  SparseArguments arguments;
};

// Lists each token's best blocks.
struct SparseSelect {
  SparseConstants constants;
  struct Buffers {
    BatchListBuffers batch;
    In scores;
    Out selection;
    InOut claims;  // the address that each line is to hold
  } buffers;
  SparseArguments arguments;
};

// Brings the selected blocks from the host's memory to the working set.
struct SparseFetch {
  SparseConstants constants;
  struct Buffers {
    BatchListBuffers batch;
    InOut selection;
    In claims;
    InOut tags;  // the address that each line holds
    In cells;
    Out lines;
  } buffers;
  SparseArguments arguments;
};

// Flash attention over one split of a token's selected blocks.
struct SparseFlash {
  struct Constants {
    SparseConstants layer;
    uint32_t parts;  // subgroups that divide the head's values between them
    uint32_t size;   // of a matrix instruction
  } constants;
  struct Buffers {
    BatchListBuffers batch;
    In queries;
    In selection;
    In cells;
    In lines;
    InOut partials;
    Out statistics;
  } buffers;
  SparseArguments arguments;
};

// Joins the splits' results, and applies the gate.
struct SparseOutput {
  SparseConstants constants;
  struct Buffers {
    BatchListBuffers batch;
    In partials;
    In statistics;
    In sources;
    Out results;
  } buffers;
  SparseArguments arguments;
};

}  // namespace ridge::gpu::params
