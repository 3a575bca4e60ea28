#version 460
// Flash attention whose scores never leave the registers: the softmax runs on the sums of the first product, which then
// become an operand of the second. A subgroup has 16 query rows, and each lane one or two of them.
//
// Keys and values each have a staging area, and each travels to registers while the other is multiplied. In the
// COMPACT form they take turns in one area.

#include "params/Flash.glsl"
#include "common/prelude.glsl"
#include "attention/split.glsl"

#include "common/matrix_layout.glsl"
#include "attention/direct_staging.glsl"

#if CODED
#include "attention/stage_codes.glsl"
#else
#include "attention/stage_halves.glsl"
#endif

// Where partners repeat each other, a large head's queries would take half of the registers, so they are read again at
// every step.
const bool HOLDS_QUERIES = !PARTNERS_REPEAT || PADDED <= 128;
// The products leave out what is only padding: of a vision tower's head of 72, nearly a third.
const uint QUERY_RUNS = (HEAD_SIZE + 31) / 32;
const uint VALUE_TILES = (HEAD_SIZE + 15) / 16;

uvec4 own_queries[QUERY_RUNS * OWN_WORDS];
Sums sums[VALUE_TILES];
float peaks[OWN_LINES];
float weight_sums[OWN_LINES];  // this lane's share

uint own_row(uint line) { return gl_SubgroupID * 16 + own_line(line); }
uint own_lane_sum(uint line) { return (first_result + own_row(line)) * PARTNERS + own_partner(); }

// The queries take the side whose lines a lane also has of the sums.
Sums multiply_rows(Operand rows, Operand other, Sums addend) {
  return SUMS_FOLLOW_RIGHT ? multiply_add(other, rows, addend) : multiply_add(rows, other, addend);
}

uvec4 read_query(uint first, uint run, uint i) {
  return queries[first + own_row(i / SHARE_WORDS) * HEAD_WORDS + own_word(run, i)];
}

void start() {
  if (HOLDS_QUERIES)
    UNROLL(i, QUERY_RUNS * OWN_WORDS) own_queries[i] = read_query(first_query, i / OWN_WORDS, i % OWN_WORDS);
  UNROLL(i, VALUE_TILES) sums[i] = Sums(0);
  UNROLL(line, OWN_LINES) {
    peaks[line] = UNSEEN;
    weight_sums[line] = 0;
  }
  if (passes.index == 0) return;
  DECLARE_READ(partials);
  UNROLL(i, VALUE_TILES) {
    uint at = (first_result + gl_SubgroupID * 16) * PADDED + i * 16;
    if (SUMS_FOLLOW_RIGHT) coopMatLoad(sums[i], partials, at, PADDED, COLUMN_MAJOR);
    if (!SUMS_FOLLOW_RIGHT) coopMatLoad(sums[i], partials, at, PADDED, ROW_MAJOR);
  }
  UNROLL(line, OWN_LINES) {
    peaks[line] = statistics[first_result + own_row(line)].x;
    weight_sums[line] = lane_sums[own_lane_sum(line)];
  }
}

void finish() {
  DECLARE_WRITE(partials, 0);
  UNROLL(i, VALUE_TILES) {
    uint at = (first_result + gl_SubgroupID * 16) * PADDED + i * 16;
    if (SUMS_FOLLOW_RIGHT) coopMatStore(sums[i], partials, at, PADDED, COLUMN_MAJOR);
    if (!SUMS_FOLLOW_RIGHT) coopMatStore(sums[i], partials, at, PADDED, ROW_MAJOR);
  }
  UNROLL(line, OWN_LINES) {
    float sum = weight_sums[line];
    if (passes.index + 1 < passes.count) lane_sums[own_lane_sum(line)] = sum;
    UNROLL(bit, OWN_LINES) sum += subgroupShuffleXor(sum, partner_mask(bit));
    if (own_partner() == 0) statistics[first_result + own_row(line)] = vec2(peaks[line], sum);
  }
}

// By line, then by the lane's own keys.
float scores[16];

void score_keys(uint first) {
  Sums products[2] = {Sums(0), Sums(0)};
  // `first` is a multiple of KEYS, but a compiler that knew it would move the reads out of the loop.
  uint queries_at = first_query + (first ^ begin) % 2;
  UNROLL(run, QUERY_RUNS) {
    Operand rows;
    UNROLL(i, OWN_WORDS)
      rows.words[i] = HOLDS_QUERIES ? own_queries[run * OWN_WORDS + i] : read_query(queries_at, run, i);
    UNROLL(j, 2) products[j] = multiply_rows(rows, staged_keys(j, run), products[j]);
  }
  UNROLL(j, 2)
    UNROLL(e, 8) scores[sum_line(e) * OWN_KEYS + j * (OWN_KEYS / 2) + sum_rank(e)] = products[j][e];
}

void mask_scores(uint first) {
  uint earliest = position_of_row(gl_SubgroupID * 16);
  if (first + KEYS <= min(end_of_visible(earliest), end) && first >= first_visible(earliest + 15)) return;
  UNROLL(line, OWN_LINES) {
    uint position = position_of_row(own_row(line));
    UNROLL(i, OWN_KEYS) {
      uint key = first + own_partner() * OWN_KEYS + i;
      if (key >= min(end_of_visible(position), end) || key < first_visible(position))
        scores[line * OWN_KEYS + i] = 1000 * UNSEEN;
    }
  }
}

// A peak follows the scores only when they pass it by a factor of 256, so the sums are seldom rescaled.
void follow_peaks() {
  float highest[OWN_LINES];
  bool passed = false;
  UNROLL(line, OWN_LINES) {
    highest[line] = scores[line * OWN_KEYS];
    UNROLL(i, OWN_KEYS - 1) highest[line] = max(highest[line], scores[line * OWN_KEYS + i + 1]);
    highest[line] *= score_factor();
    passed = passed || highest[line] > peaks[line] + 8;
  }
  if (!subgroupAny(passed)) return;
  float rescales[OWN_LINES];
  UNROLL(line, OWN_LINES) {
    UNROLL(bit, OWN_LINES) highest[line] = max(highest[line], subgroupShuffleXor(highest[line], partner_mask(bit)));
    float peak = highest[line] > peaks[line] + 8 ? highest[line] : peaks[line];
    rescales[line] = exp2(peaks[line] - peak);
    peaks[line] = peak;
    weight_sums[line] *= rescales[line];
  }
  UNROLL(i, VALUE_TILES)
    UNROLL(e, 8) sums[i][e] *= rescales[sum_line(e)];
}

Operand weigh_scores() {
  uvec4 own[2];
  UNROLL(pair, 8) {
    uint line = pair * 2 / OWN_KEYS;
    vec2 weights = exp2(fma(vec2(scores[pair * 2], scores[pair * 2 + 1]), vec2(score_factor()), vec2(-peaks[line])));
    weight_sums[line] += weights.x + weights.y;
    own[pair / 4][pair % 4] = packFloat2x16(f16vec2(weights));
  }
  Operand weights;
  UNROLL(i, 2) {
    weights.words[i] = own[i];
    if (!PARTNERS_REPEAT) continue;
    uvec4 other = subgroupShuffleXor(own[i], partner_mask(0));
    weights.words[i] = mix(own[i], other, bvec4(own_partner() == 1));
    weights.words[i + 2] = mix(other, own[i], bvec4(own_partner() == 1));
  }
  return weights;
}

void main() {
  if (!open_split()) return;
  uint run = run_index(page_at(begin), head, begin);
  if (begin < end) fetch_keys(run);
  start();
  if (begin < end) stage_keys();

  bool has_queries = gl_SubgroupID * 16 < used_rows();
  bool multiplies = has_queries || !MOSTLY_EMPTY;
  [[dont_unroll]] for (uint first = begin; first < end; first += KEYS) {
    fetch_values(run);
    uint next = min(first + KEYS, end - 1);
    uint next_page = page_at(next);
    barrier();
    if (multiplies) score_keys(first);
    if (COMPACT) barrier();
    stage_values(end - first);
    run = run_index(next_page, head, next);
    fetch_keys(run);
    Operand weights;
    if (multiplies) {
      mask_scores(first);
      follow_peaks();
      weights = weigh_scores();
    }
    barrier();
    if (multiplies)
      UNROLL(i, VALUE_TILES) sums[i] = multiply_rows(weights, staged_values(i), sums[i]);
    if (COMPACT) barrier();
    stage_keys();
  }
  if (has_queries) finish();
}
