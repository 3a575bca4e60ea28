// Attention's two products on matrix units. A subgroup keeps SIZE rows of one part of each slab of the queries
// and of the sums.

#define Sums Matrix(float, SIZE, SIZE, Accumulator)
#define Left Matrix(float16_t, SIZE, SIZE, A)
#define Right Matrix(float16_t, SIZE, SIZE, B)

const uint PART_TILES = SLAB / PARTS / SIZE;
const uint OWN_TILES = SLABS * PART_TILES;
const uint KEY_TILES = KEYS / SIZE;
const uint TILE_WORDS = SIZE / 8;

Left own_queries[OWN_TILES];
Sums sums[OWN_TILES];
Sums products[KEY_TILES];

uint part() { return gl_SubgroupID % PARTS; }
uint first_part_row() { return gl_SubgroupID / PARTS * SIZE; }
uint tile_column(uint i) { return i / PART_TILES * SLAB + i % PART_TILES * SIZE; }  // from the part's first

void start(uint query_word) {
  DECLARE_READ(queries);
  query_word += first_part_row() * HEAD_WORDS + part() * PART_TILES * TILE_WORDS;
  UNROLL(i, OWN_TILES) {
    coopMatLoad(own_queries[i], queries, query_word + tile_column(i) / 8, HEAD_WORDS, ROW_MAJOR);
    sums[i] = Sums(0);
  }
}

void score_keys(const uint slab) {
  if (slab == 0)
    UNROLL(j, KEY_TILES) products[j] = Sums(0);
  UNROLL(i, PART_TILES)
    UNROLL(j, KEY_TILES) {
      Right key;
      coopMatLoad(key, staged, j * SIZE * KEY_PITCH + (part() * PART_TILES + i) * TILE_WORDS, KEY_PITCH, COLUMN_MAJOR);
      products[j] = coopMatMulAdd(own_queries[slab * PART_TILES + i], key, products[j]);
    }
  if (slab + 1 < SLABS) return;
  uint first = (part() * ROWS + first_part_row()) * SCORE_PITCH;
  if (COMPACT) barrier();
  UNROLL(j, KEY_TILES) {
    if (COMPACT) coopMatStore(products[j], staged, first + j * SIZE / 4, SCORE_PITCH, ROW_MAJOR);
    if (!COMPACT) coopMatStore(products[j], scores, first + j * SIZE / 4, SCORE_PITCH, ROW_MAJOR);
  }
}

void add_values(const uint slab) {
  bool changed = false;
  for (uint row = gl_SubgroupInvocationID; row < SIZE; row += SUBGROUP)
    changed = changed || rescales[first_part_row() + row] != 1;
  if (slab == 0 && subgroupAny(changed)) {
    Sums rescale;
    coopMatLoad(rescale, rescales, first_part_row(), 0, COLUMN_MAJOR);
    UNROLL(i, OWN_TILES) sums[i] *= rescale;
  }
  UNROLL(j, KEY_TILES) {
    Left weight;
    coopMatLoad(weight, weights, first_part_row() * WEIGHT_PITCH + j * SIZE / 4, WEIGHT_PITCH, ROW_MAJOR);
    UNROLL(i, PART_TILES) {
      Right value;
      coopMatLoad(value, staged, (part() * PART_TILES + i) * SIZE * VALUE_PITCH + j * TILE_WORDS, VALUE_PITCH,
                  COLUMN_MAJOR);
      sums[slab * PART_TILES + i] = coopMatMulAdd(weight, value, sums[slab * PART_TILES + i]);
    }
  }
}

uint own_sums() { return first_part_row() * PADDED + part() * PART_TILES * SIZE; }

void load_sums(uint first) {
  DECLARE_READ(partials);
  UNROLL(i, OWN_TILES) coopMatLoad(sums[i], partials, first + own_sums() + tile_column(i), PADDED, ROW_MAJOR);
}

void store_sums(uint first, uint used_rows) {
  if (first_part_row() >= used_rows) return;
  DECLARE_WRITE(partials, 0);
  UNROLL(i, OWN_TILES) coopMatStore(sums[i], partials, first + own_sums() + tile_column(i), PADDED, ROW_MAJOR);
}
