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
};

enum class Epilogue : uint32_t {
  Store,      // the parts' products side by side, part i from Project::part_offset(i)
  Add,        // output += the one part's product
  SiluGated,  // output = silu(first part's product) * second part's product
  GeluGated,  // the same with gelu(x) = x sigmoid(sqrt(8 / pi) (x + 0.044715 x^3)), which is its tanh form
};

constexpr bool is_gated(Epilogue epilogue) { return epilogue >= Epilogue::SiluGated; }

// Multiplies the input, normalised first if there is a norm, by each part. The input's width is a multiple of 4.
// The output is a whole buffer; a back end may write anything into its columns that no part covers.
struct Project {
  struct Part {
    Matrix weight;
    std::vector<float> bias;  // empty, or one for each row; only with Epilogue::Store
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

// Turns pair m of a head by the angle position * frequencies[m], rounded to f32. Values in no pair stay as they are.
struct Rope {
  std::vector<float> frequencies;
  RopePairing pairing = RopePairing::Halves;
  float magnitude = 1;  // multiplies the cosine and the sine
};

// How the paged cache holds keys and values; graph/kv_modes.h defines them.
enum class KvMode : uint32_t { F16, Q8, Asym4, Asym3, Asym2 };

// Normalises and turns each query and key head, appends keys and values to the paged cache, then attends
// causally with the scale 1 / sqrt(head_size). Query head i reads cache head i / (heads / kv_heads).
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
  // Ignores its keys and values, and reads the cache of the last op before it that has one with this window.
  bool borrows = false;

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
//   output = N(S'q; norm) * silu(gate)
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
};

struct Expert {
  Matrix gate;
  Matrix up;
  Matrix down;
};

// A mixture of experts. With n = N(input; norm) and a logit for each expert, router n:
//   output += the sum, over some experts, of weight * down (silu(gate n) * up n)
// The `chosen` routed experts with the largest logits (the earlier one in a tie) have the softmax of those logits for
// weights or, unless `renormalised`, their part of the softmax of all routed experts' logits. Every shared expert takes
// part, with the sigmoid of its logit.
struct Mixture {
  Slice input;
  Norm norm;
  Matrix router;                // F32
  std::vector<Expert> experts;  // of one shape: the routed, alike in their types, then the shared, alike in theirs
  uint32_t chosen = 0;
  uint32_t shared = 0;
  bool renormalised = true;
  Slice output;
  Epilogue gating = Epilogue::SiluGated;
  std::optional<Norm> router_norm;   // if the router does not read n
  std::vector<float> expert_scales;  // empty, or a factor for each expert's weight

  const Norm& routing_norm() const { return router_norm ? *router_norm : norm; }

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
struct Join {
  Slice embedded;
  Slice stream;   // the model's residual
  Slice drafted;  // the draft head's
  Norm embedding_norm;
  Norm stream_norm;
  Norm drafted_norm;
  Norm hidden_norm;
  Slice output;
};

// Completes the logits of a draft head that multiplies only by the rows `fixed` of its table:
// output[i] = table[listed[i]] . N(input; norm) for each Output's listed tokens, and minus infinity after them.
struct ScoreListed {
  Slice input;
  Norm norm;
  Matrix table;
  std::vector<uint32_t> fixed;  // rising; their logits lie just before the output
  Slice output;                 // starts at any column
};

using Op = std::variant<Embed, Project, Attention, DeltaNet, Mixture, Gather, Pick, Join, ScoreListed, AddNormed>;

// "embed", "project", "attention", "delta", "experts", "gather", "pick", "join", "score" or "add".
std::string_view op_name(const Op& op);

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

}  // namespace ridge
