// The structs of batch_layout.h.

const uint PAGE_TOKENS = 64;
const uint MAX_CANDIDATES = 64;
const uint MAX_LISTED = 1024;
const uint MAX_DRAFTS = 31;

struct Row {
  uint token;
  uint span;
};

struct Span {
  uint first_row;
  uint rows;
  uint position;
  uint slot;
};

struct Drafting {
  uint count;
  uint seed_low;
  uint seed_high;
  uint position;
  float top_p;
  float min_p;
  uint open_ended;
};

struct Output {
  uint row;
  uint candidates;
  float inverse_temperature;
  uint first_adjustment;
  uint adjustments;
  uint mask_words;
  uint listed;
  Drafting drafting;
};

struct Adjustment {
  uint token;
  float penalty;
  float bias;
};

struct Candidate {
  uint token;
  float logit;
};

struct Candidates {
  float log_sum_exp;
  Candidate best[MAX_CANDIDATES];
  uint drafts[MAX_DRAFTS];
};

// Numbers the tiles of all spans without a table: each span adds at most one partial tile.
uint first_tile_of_span(uint span_index, uint first_item, uint tile_size) {
  return first_item / tile_size + span_index;
}
