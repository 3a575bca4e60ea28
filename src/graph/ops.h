#pragma once

// The closed set of ops. Each is as coarse as the widest fusion that a back end wants: a variant may run it as one
// kernel or as several. In the formulas, N(x; w) = w * x / sqrt(mean(x^2) + epsilon).

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "format/matrix.h"

namespace ridge {

// Activation rows, and the parts of a projection within them, start at multiples of this many floats.
inline constexpr uint32_t kColumnAlignment = 32;

// Columns [offset, offset + width) of one of the plan's f32 activation buffers, which hold a row for each token.
struct Slice {
  uint32_t buffer = 0;
  uint32_t offset = 0;
  uint32_t width = 0;

  bool operator==(const Slice&) const = default;
};

struct Norm {
  std::vector<float> weight;
  float epsilon = 0;
};

// output = scale * table[token]
struct Embed {
  Matrix table;
  Slice output;
  float scale = 1;
  bool takes_given_rows = false;  // Batch::embeddings replace their rows, and are not scaled
};

enum class Epilogue : uint32_t {
  Store,      // the parts' products side by side, part i from Project::part_offset(i)
  Add,        // output += the one part's product
  SiluGated,  // output = silu(first part's product) * second part's product
  GeluGated,  // the same with gelu(x) = x sigmoid(sqrt(8 / pi) (x + 0.044715 x^3)), which is its tanh form
  // Only in a Mixture: a sigmoid(kGateSlope a) * (b + 1), with a = min(first, kGateLimit) and b = the second, limited
  // to [-kGateLimit, kGateLimit]
  ClampGated,
};

inline constexpr float kGateLimit = 7;
inline constexpr float kGateSlope = 1.702F;

constexpr bool is_gated(Epilogue epilogue) { return epilogue >= Epilogue::SiluGated; }

// Multiplies the input, normalised first if there is a norm, by each part. The input's width is a multiple of 4.
// A back end may write anything into the output's columns that no part covers, up to a multiple of kColumnAlignment.
struct Project {
  struct Part {
    Matrix weight;
    std::vector<float> bias;  // empty, or one for each row; not with a gated epilogue
  };

  Slice input;
  std::optional<Norm> norm;
  std::vector<Part> parts;
  Epilogue epilogue = Epilogue::Store;
  Slice output;

  uint32_t part_offset(size_t part) const;
};

// For models that normalise a branch before they add it: output = scale * (base + N(input; norm)).
struct AddNormed {
  // Puts N(input; first_norm) + N(second; second_norm) in the input's place.
  struct Pair {
    Slice second;
    Norm first_norm;
    Norm second_norm;
  };

  Slice input;  // all slices start and end at multiples of 4
  std::optional<Pair> pair;
  Norm norm;
  Slice base;  // may be the output
  float scale = 1;
  bool gated = false;  // the result is multiplied by gelu of what the output held
  Slice output;
  std::optional<Slice> cleared;  // as wide as the others; becomes 0, for a later op to add to
};

enum class RopePairing : uint32_t {
  Halves,    // pair m is values m and m + frequencies.size()
  Adjacent,  // pair m is values 2m and 2m + 1
};

// The three positions that multimodal RoPE (M-RoPE) gives a token. See graph/image_runs.h.
enum class RopeAxis : uint8_t { Time, Row, Column };

// Turns pair m of a head by the angle position * frequencies[m], rounded to f32. Values in no pair stay as they are.
struct Rope {
  std::vector<float> frequencies;
  RopePairing pairing = RopePairing::Halves;
  float magnitude = 1;         // multiplies the cosine and the sine
  std::vector<RopeAxis> axes;  // for M-RoPE, whose position each pair takes; otherwise images change nothing
};

// How the paged cache holds keys and values; graph/kv_modes.h defines them.
enum class KvMode : uint32_t { F16, Q8, Asym4, Asym3, Asym2 };

// Multiplies the query at position p by 1 + rate * ln(1 + floor(p / period)).
struct QueryGrowth {
  float rate = 0;
  uint32_t period = 1;

  float at(uint32_t position) const;
};

// Normalises and turns each query and key head, appends keys and values to the paged cache, then attends with
// the scale 1 / sqrt(head_size). Query head i reads cache head i / (heads / kv_heads). Without a query and an output,
// it only appends.
struct Attention {
  Slice query;  // if `gated`, each head is followed by its gate: output = attention * sigmoid(gate)
  Slice key;
  Slice value;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;  // a multiple of 8 (of 32 in a quantised cache) up to 256, or 512
  bool gated = false;
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
  Rope rope;
  Slice output;
  KvMode kv_mode = KvMode::F16;
  std::optional<float> value_epsilon;  // of a norm without weights on each value head, if there is one
  // Unless 0, a query sees only so many positions, its own among them, and the cache is a ring of pages in the slot.
  // The ring also has room for Pass::Verify to write ahead, so Pass::Keep has nothing to do.
  uint32_t window = 0;
  // With this index into Plan::ops, the op ignores its keys and values, and reads that earlier op's cache. The two have
  // the same window, and no op between them has a ring of that size. An op without queries instead appends to the
  // cache of that op, which may come later.
  std::optional<uint32_t> lender;
  bool causal = true;              // otherwise a query also sees the rest of its span, as far ahead as it sees back
  bool paged_window = false;       // the cache is pages in spite of a window, so a sequence can be cut short
  bool sees_whole_images = false;  // a causal query also sees the rest of its image, which must lie in its span

  std::optional<Slice> gate;  // in place of `gated`: the gates lie apart from the queries, in the same buffer
  QueryGrowth growth;
  std::vector<float> sinks;  // empty, or for each query head a score that joins the softmax and has no value

  bool has_gate() const { return gated || gate; }
  uint32_t head_stride() const { return head_size * (gated ? 2 : 1); }  // of queries, and of gates
  Slice gates() const;                                                  // from the first head's gate on
  bool has_queries() const { return query.width > 0; }
  bool appends() const { return !lender || !has_queries(); }
  bool has_ring() const { return window > 0 && !paged_window; }
  uint32_t first_visible(uint32_t position) const {
    return window == 0 || position < window ? 0 : position + 1 - window;
  }
  uint32_t ring_pages() const;
  // Whether a span of so many rows can be appended to the ring before any of its queries have read it.
  bool ring_has_room(uint32_t rows) const;
};

enum class HeadOrder : uint32_t {
  Tiled,    // value head i uses key head i % key_heads (GGUF)
  Grouped,  // value head i uses key head i / (value_heads / key_heads) (Hugging Face)
};

// The gated delta rule, with the convolution before it and the gated norm after it. For each token:
//   [q; k; v] = silu(causal convolution of `mixed`, channel by channel)
//   q = q / sqrt(sum(q^2) + 1e-6) / sqrt(key_size);   k = k / sqrt(sum(k^2) + 1e-6)
//   S = S * exp(decay_rate * softplus(alpha + decay_bias));   S += k (sigmoid(beta) * (v - S'k))'
//   output = N(S'q; norm) * silu(gate), or * sigmoid(gate)
// A slot holds each value head's S and the last taps - 1 rows of `mixed`.
struct DeltaNet {
  Slice mixed;  // key_heads queries, key_heads keys, value_heads values
  Slice gate;
  Slice alpha;
  Slice beta;
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t key_size = 0;    // a multiple of 8, at most 128
  uint32_t value_size = 0;  // likewise
  HeadOrder order = HeadOrder::Tiled;
  uint32_t taps = 0;               // 2 to 8
  std::vector<float> convolution;  // [channel][tap]; the last tap meets the present token
  std::vector<float> decay_rate;   // negative; one for each value head
  std::vector<float> decay_bias;
  Norm norm;
  Slice output;
  bool sigmoid_gate = false;
};

struct Expert {
  Matrix gate;
  Matrix up;
  Matrix down;
  // Added to the products. All three are empty, or have a value for each row.
  std::vector<float> gate_bias;
  std::vector<float> up_bias;
  std::vector<float> down_bias;
};

// A mixture of experts. With n = the input, normalised if there is a norm, and a logit for each expert, router n:
//   output += the sum, over some experts, of weight * down (silu(gate n) * up n)
// The `chosen` routed experts with the largest logits (the earlier one in a tie) have the softmax of those logits for
// weights or, unless `renormalised`, their part of the softmax of all routed experts' logits. Every shared expert takes
// part, with the sigmoid of its logit.
struct Mixture {
  Slice input;
  std::optional<Norm> norm;
  Matrix router;                // F32
  std::vector<Expert> experts;  // of one shape: the routed, alike in their types, then the shared, alike in theirs
  uint32_t chosen = 0;
  uint32_t shared = 0;
  bool renormalised = true;
  Slice output;
  Epilogue gating = Epilogue::SiluGated;
  std::optional<Norm> router_norm;   // if the router does not read n
  std::vector<float> expert_scales;  // empty, or a factor for each expert's weight
  std::vector<float> router_bias;    // empty, or a term for each expert's logit

  const std::optional<Norm>& routing_norm() const { return router_norm ? router_norm : norm; }

  bool has_biases() const { return !experts[0].down_bias.empty(); }  // in all experts, or else in none
  uint32_t routed() const { return experts.size() - shared; }
  uint32_t routes() const { return chosen + shared; }  // of one token
  uint32_t hidden() const { return experts[0].gate.rows; }
};

// Row i of the output is the input's row for the batch's output i. Ops that read it run on those rows alone.
struct Gather {
  Slice input;
  Slice output;
};

// For each output of the batch: applies its adjustments to the logits in place, then finds its Candidates.
struct Pick {
  Slice logits;
  float cap = 0;  // unless 0, the head's logits first become cap * tanh(logit / cap)
};

// The input of a draft head: output = [N(embedded; embedding_norm); N(h; hidden_norm)], where h is what the token
// before became, or 0 at position 0. That is N(stream; stream_norm), and a slot holds the stream's last row; in
// Pass::NextDraft it is N(drafted; drafted_norm). Drafting leaves the slot as it is.
// A residual of several streams has neither of those two norms, and gives such a pair for each stream.
struct Join {
  Slice embedded;
  Slice stream;   // the model's residual
  Slice drafted;  // the draft head's
  Norm embedding_norm;
  std::optional<Norm> stream_norm;
  std::optional<Norm> drafted_norm;
  Norm hidden_norm;
  Slice output;

  uint32_t streams() const { return stream.width / embedded.width; }
};

// Completes the logits of a draft head that multiplies only by the rows `fixed` of its table:
// output[i] = table[listed[i]] . N(input; norm) for each Output's listed tokens, and minus infinity after them.
struct ScoreListed {
  Slice input;
  std::optional<Norm> norm;
  Matrix table;
  std::vector<uint32_t> fixed;  // rising; their logits lie just before the output
  Slice output;                 // starts at any column
};

// A residual may be several streams side by side, each a multiple of kColumnAlignment wide. A norm of such a row takes
// each stream by itself, with that stream's part of the weight. For each stream s, first
//   streams_s += 2 sigmoid(strengths[s]) * branch,   or streams_s = branch if there are no strengths,
// and then output = N(streams; norm). Without a branch, or without a norm, that step is left out.
struct Spread {
  Slice streams;
  uint32_t count = 0;
  std::optional<Slice> branch;
  std::optional<Slice> strengths;
  std::optional<Norm> norm;
  Slice output;
};

// output = silu(output)
struct Silu {
  Slice output;
};

// output = the sum over s of sigmoid(gates_s) * streams_s. Clears `branch`, for the next ops to add to.
struct Blend {
  Slice streams;
  Slice gates;
  Slice branch;
  Slice output;
};

// Rows of a table that stays in its file, chosen by the token t_0 and those before it, t_1 and so on. A token before
// the start, or before a `boundary`, reads as `boundary`. In 64-bit arithmetic, head j takes the row
//   first_row + (t_0 m_0 xor ... xor t_(n-1) m_(n-1)) mod rows,   where n = 2 + j / heads_per_order
struct NgramEmbed {
  struct Head {
    uint64_t first_row = 0;
    uint64_t rows = 0;
  };

  std::vector<Matrix> shards;  // the table's rows, in order; all but the last are equally tall
  std::vector<uint64_t> multipliers;
  std::vector<Head> heads;
  uint32_t boundary = 0;
  Slice output;  // the heads' rows side by side

  uint32_t heads_per_order() const { return heads.size() / (multipliers.size() - 1); }
};

// Adds one value to each stream, as far as the stream agrees with its key:
//   a_s = N(key; key_norm)_s . N(output; query_norm)_s / sqrt(value.width)
//   Z_s = sigmoid(sign(a_s) sqrt(max(|a_s|, 1e-6))) * value
//   output += Z + silu(causal convolution of N(Z; convolution_norm), channel by channel)
// A slot holds the values and the norm's factors of the last tokens, as a ring with room for drafts.
struct NgramMix {
  Slice key;
  Slice value;
  Norm key_norm;
  Norm query_norm;
  Norm convolution_norm;
  uint32_t taps = 0;
  uint32_t dilation = 0;           // tokens between two taps
  std::vector<float> convolution;  // [channel][tap]; the last tap meets the present token
  Slice output;                    // the streams

  uint32_t streams() const { return output.width / value.width; }
  uint32_t ring_tokens() const;
  uint32_t ring_floats() const { return value.width + kColumnAlignment; }  // of a token
};

inline constexpr uint32_t kIndexBlock = 4;  // tokens
inline constexpr uint32_t kIndexRingTokens = 64;

// Attention to the `budget` whole blocks of kIndexBlock tokens that score highest (the earlier one in a tie), and to
// the tokens after the last whole block. With the attention's RoPE, which pairs halves, for the query at position p:
//   K_b = rope(N(the mean of block b's index keys; key_norm), its first position), rounded to f16
//   score_b = the sum over index heads i of max(0, rope(N(index query i; query_norm), p) . K_b)
// Pages also hold each K_b. A slot holds the last tokens' index keys, as a ring with room for drafts.
struct SparseAttention {
  Attention attention;  // in f16 or q8, with head norms and a gate, and at most 16 query heads for a cache head
  Slice index_query;    // at most 16 heads; in one buffer with the other four inputs
  Slice index_key;      // a multiple of 8 wide, at most 128
  Norm query_norm;
  Norm key_norm;
  uint32_t budget = 0;
  // A GPU keeps the keys and values of so many tokens in its own memory, and all of them in the host's.
  uint32_t resident_tokens = UINT32_MAX;

  uint32_t index_heads() const { return index_query.width / index_key.width; }
};

// Keeps a hidden state for a block drafter: output = the input, or the mean of its streams.
struct Tap {
  Slice input;  // both slices start and end at multiples of 4
  Slice output;

  uint32_t streams() const { return input.width / output.width; }
};

// DFlash2's convolution along a span. With u = the input, normalised if there is a norm, and 0 before the span:
//   output_t = the sum over j of (base_j + changes_t[j]) * u_(t-j)
// Each of the changes serves `group` neighbouring channels.
struct BlockConvolution {
  Slice input;  // starts and ends at a multiple of 4, and is not the output
  std::optional<Norm> norm;
  Slice changes;            // [tap][group]; starts at any column
  std::vector<float> base;  // [tap][channel]
  uint32_t group = 0;
  bool adds = false;  // to what the output held
  Slice output;

  uint32_t taps() const { return base.size() / input.width; }
};

// One link of DSpark's chain. For draft number i, row first_row + i of each span becomes
//   logits = cap * tanh(logits / cap) + bias,   and is copied to the output's row for that span.
// The bias comes from the token before: for draft 0 it lies in the span's first row, and later as the output does.
struct ChainLink {
  Slice logits;
  Slice bias;
  float cap = 0;  // 0 for none
  uint32_t first_row = 0;
  Slice output;
};

// An encoder reads whole inputs: each span is one, at position 0. None of these ops has any state.

// output += positions[the row's place in its span] + types[1 after the span's first `separator`, and 0 up to it]
struct AddPositions {
  std::vector<float> positions;  // whole rows, or none; a place past the table takes its last row
  std::vector<float> types;      // one row, or two if there is a separator
  std::optional<uint32_t> separator;
  Slice output;  // a multiple of 4 wide

  uint32_t places() const { return positions.size() / output.width; }
};

// First input += branch, if there is one. Then output = N(input - mean(input); norm) + bias.
struct LayerNorm {
  Slice input;  // a multiple of 4 wide
  std::optional<Slice> branch;
  Norm norm;
  std::vector<float> bias;
  Slice output;  // may be the input
};

enum class Activation : uint32_t {
  Gelu,      // x (1 + erf(x / sqrt(2))) / 2
  TanhGelu,  // the form of Epilogue::GeluGated
  Tanh,
};

// output = function(output)
struct Activate {
  Activation function = Activation::Gelu;
  Slice output;  // a multiple of 4 wide
};

// Turns each query and key head, and then every row attends to all rows of its span, with the scale
// 1 / sqrt(head_size). It may overwrite the query and the key.
struct FullAttention {
  Slice query;
  Slice key;
  Slice value;
  uint32_t heads = 0;
  uint32_t head_size = 0;  // a multiple of 8, up to 256
  Rope rope;
  Slice output;
};

// Row i of the output is the mean of the input over the span that holds the batch's output i. As after a Gather, ops
// that read it run on those rows alone.
struct Mean {
  Slice input;  // a multiple of 4 wide
  Slice output;
};

// A vision tower is an encoder whose rows are an image's patches. It also has these ops.

// Normalises each head, if there is a norm, and then turns its pairs by angles that each row brings. In every run of
// 2 * gap values, value i pairs with value i + gap.
struct TurnHeads {
  uint32_t head_size = 0;
  std::optional<Norm> norm;
  std::optional<Slice> turns;  // the cosine and the sine for each pair of a head, in turn
  uint32_t gap = 1;
  Slice output;  // the heads side by side

  uint32_t heads() const { return output.width / head_size; }
};

// output = the input, normalised first if there is a norm, and limited to [lowest, highest]
struct Clamp {
  Slice input;  // a multiple of 4 wide
  std::optional<Norm> norm;
  float lowest = 0;
  float highest = 0;
  bool gated = false;  // the result is multiplied by gelu of what the output held
  Slice output;        // may be the input
};

// Row i of the output is made of the input's rows from i * count to before (i + 1) * count. They lie side by side or,
// with a scale, output = scale * their mean + bias. As after a Gather, ops that read it run on the batch's outputs.
struct MergeRows {
  Slice input;  // a multiple of 4 wide
  uint32_t count = 0;
  std::vector<float> scale;
  std::vector<float> bias;
  Slice output;

  bool averages() const { return !scale.empty(); }
};

using Op = std::variant<Embed, Project, Attention, DeltaNet, Mixture, Gather, Pick, Join, ScoreListed, AddNormed,
                        Spread, Silu, Blend, NgramEmbed, NgramMix, SparseAttention, Tap, BlockConvolution, ChainLink,
                        AddPositions, LayerNorm, Activate, FullAttention, Mean, TurnHeads, Clamp, MergeRows>;

// "embed", "project", "attention", "delta", "experts"...
std::string_view op_name(const Op& op);

// That of a dense or a sparse attention op, or else null.
const Attention* attention_of(const Op& op);
Attention* attention_of(Op& op);

// All that sets an op's speed apart from others of its name: "4096 -> 12288 Q4_K + 12288 Q4_K, gated".
std::string op_shape(const Op& op);

// The weights that a batch of so many rows multiplies by, if routing is even.
struct WeightWork {
  double bytes = 0;       // each counted once
  double operations = 0;  // multiplications and additions
};

WeightWork weight_work(const Op& op, uint32_t rows);

// What an op remembers of a sequence.
struct StateSize {
  uint64_t paged_bytes_per_token = 0;
  uint64_t recurrent_bytes_per_slot = 0;
};

StateSize state_size(const Op& op);

// Whether Pass::Verify leaves the op's slot for Pass::Keep to move on. Other slots are rings, in which rejected rows do
// no harm.
bool waits_for_keep(const Op& op);

}  // namespace ridge
