#pragma once

// A model's forward pass as a list of ops, with the structure that its builder declared.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/batch.h"
#include "graph/ops.h"

namespace ridge {

// Which rows an activation buffer holds.
enum class Rows { Tokens, Outputs };

struct ActivationBuffer {
  uint32_t stride = 0;  // floats a row; a multiple of kColumnAlignment
  Rows rows = Rows::Tokens;
};

// The tokens that a draft head scores, by column of its logits. Without fixed tokens, column i is token i.
struct DraftColumns {
  std::vector<uint32_t> fixed;  // rising
  uint32_t listed = 0;          // the columns after those, for Output::listed

  // An unused column, whose logit is minus infinity, gives token 0.
  uint32_t token_in(uint32_t column, std::span<const uint32_t> listed_tokens) const {
    if (fixed.empty()) return column;
    if (column < fixed.size()) return fixed[column];
    return column - fixed.size() < listed_tokens.size() ? listed_tokens[column - fixed.size()] : 0;
  }
};

// A draft head: ops [first, end), which lie after the model's layers and before its head.
struct Draft {
  uint32_t first = 0;
  uint32_t end = 0;
  // Its last op with a cache. While the model reads, the head runs up to here, and this op only appends to its cache.
  uint32_t last_cached = 0;
  Slice logits;
  DraftColumns columns;

  bool empty() const { return end == 0; }
};

// Where a layer's input can be tapped: `slice` holds it just before this op. A wider slice is several streams.
struct HiddenState {
  uint32_t op = 0;
  Slice slice;
};

// A block drafter. Ops [first_feeding, end_of_feeding) follow the model's layers, and fill the drafter's caches from
// the Tap ops among those. Ops [first, end) lie just before the model's own head. They run an anchor, which is the last
// token drawn, and mask tokens after it.
struct BlockDraft {
  // DFlash2 rescores each row's best candidates. With x = the row's `extras`, and `before` the token drafted before:
  //   score = logit + (predecessors[before] * x) . successors[candidate]
  struct Selector {
    Matrix predecessors;
    Matrix successors;
    uint32_t candidates = 0;
  };

  // DSpark's chance that a draft is accepted: sigmoid(the row's one `extras` + weights . table[before]).
  struct Confidence {
    Matrix table;
    std::vector<float> weights;
  };

  uint32_t first_feeding = 0;
  uint32_t end_of_feeding = 0;
  uint32_t first = 0;
  uint32_t end = 0;
  // Unless 0, the ops from here to the end run once for each draft, on a row for each span, and draw it (ChainLink).
  uint32_t chain = 0;
  std::string_view name;  // "DFlash", "DFlash2" or "DSpark"
  uint32_t size = 0;      // the most rows of a block
  uint32_t mask_token = 0;
  bool anchor_drafts = false;  // each row guesses the token after its position, and not the one at it
  Slice logits;
  DraftColumns columns;  // with no listed ones
  Slice extras;
  std::optional<Selector> selector;
  std::optional<Confidence> confidence;

  bool empty() const { return end == 0; }
  uint32_t rows_for(uint32_t drafts) const { return anchor_drafts ? drafts : drafts + 1; }
  uint32_t most_drafts() const { return empty() ? 0 : size - rows_for(0); }
  bool estimates_acceptance() const { return confidence.has_value(); }
  bool feeds_with(uint32_t op) const { return op >= first_feeding && op < end_of_feeding; }
  bool drafts_with(uint32_t op) const { return op >= first && op < end; }
};

// How a model reads the rows of images.
struct ImageInput {
  uint32_t width = 0;             // of their embeddings; 0 if it takes none
  std::optional<uint32_t> token;  // what its other tables look up at those rows, if not the placeholder
  bool is_whole = false;          // the rows of a run see one another, so one span must hold them all
};

struct Plan {
  std::vector<ActivationBuffer> buffers;
  std::vector<Op> ops;
  std::vector<uint32_t> layers;  // the first op of each
  Draft draft;
  uint32_t head_ops = 0;            // how many of the last ops run on a batch's outputs, and not on all of its tokens
  Slice logits;                     // what the last op picks from; empty if the plan's results are only activations
  Slice vector;                     // what each output of a batch yields in place of logits: an embedding, or scores
  std::vector<HiddenState> hidden;  // each layer's input, and then the last one's result; a subset has none
  BlockDraft block;
  ImageInput images;

  bool picks() const { return logits.width > 0; }

  std::span<const Op> trunk() const { return std::span(ops).first(ops.size() - head_ops); }
  std::span<const Op> head() const { return std::span(ops).last(head_ops); }

  // The op after the model's last layer.
  uint32_t end_of_layers() const;
  // The first op of the model's own head.
  uint32_t start_of_head() const;
  // Whether the op is the draft head's or the block drafter's. Their state ends pages and slots, in that order.
  bool belongs_to_drafter(uint32_t op) const;

  // Indices into `ops`. After its first draft, Pass::Block runs only its chain.
  std::vector<uint32_t> ops_of(Pass pass, uint32_t draft_number = 0, OpRange range = {}) const;
  bool only_appends(uint32_t op, Pass pass) const;

  // A plan of some of the ops, with their share of the structure. It has all the buffers, so slices hold in both.
  // Throws Error if it would part an op from the cache that it borrows.
  Plan subset(const std::function<bool(uint32_t op)>& keeps) const;

  // Puts ops before op `at`, and moves the structure along. They join no draft head that starts or ends there.
  // The caller sees to `block` and `head_ops`.
  void insert(uint32_t at, std::span<const Op> more);

  StateSize state() const;

  // The mean size of the layers' weights that a token is multiplied by.
  double bits_per_weight() const;
};

// Appends ops to a plan and finds buffers for their results. A result of project, gate, attend or delta_net may be read
// by one later op, after which its buffer is used again; the other results last.
class PlanBuilder {
 public:
  PlanBuilder() = default;

  // For ops that will be inserted after the plan's layers. They use again the buffers that the layers are done with.
  explicit PlanBuilder(const Plan& extended);

  // Declares the next of Plan::hidden, which the slice holds once the next op has run. Tapped there, it does not come
  // between that op and the one before, which a back end may fuse.
  void declare_hidden(Slice slice) { plan_.hidden.push_back({next_op() + 1, slice}); }

  // The ops from here on belong to the model's next layer.
  void begin_layer() { plan_.layers.push_back(next_op()); }

  // The ops between these two are a draft head, which picks its drafts from `logits`.
  void begin_draft() { plan_.draft.first = next_op(); }
  void end_draft(Slice logits);

  // The index that the next op will have, for Attention::lender.
  uint32_t next_op() const { return plan_.ops.size(); }

  // A buffer that the caller fills through Program::write.
  Slice input(uint32_t width);

  Slice embed(Matrix table, float scale = 1);
  // A model's first embedding, which images replace with their own.
  Slice embed_prompt(Matrix table, float scale = 1, std::optional<uint32_t> image_token = {});
  std::vector<Slice> project(Slice input, std::optional<Norm> norm, std::vector<Project::Part> parts);
  Slice gate(Slice input, std::optional<Norm> norm, Matrix gate, Matrix up, Epilogue gating = Epilogue::SiluGated);
  void add_projection(Slice sum, Slice input, Matrix weight, std::vector<float> bias = {});

  void add_mixture(Mixture op);

  // Counts as a reading of the op's input only if that is a whole branch, added to the output.
  void add_normed(AddNormed op);

  // These fill in the op's output.
  Slice attend(Attention op);
  Slice attend_sparsely(SparseAttention op);
  Slice attend_fully(FullAttention op);
  Slice delta_net(DeltaNet op);

  // A draft head's residual: merge Join(table[token]), for each stream. Fills in all slices but the op's stream.
  Slice join(Matrix table, Join op, const Matrix& merge);

  // A draft head's logits: those of the op's fixed tokens, whose rows `fixed` holds, and then of listed ones.
  // Fills in its output.
  Slice score(ScoreListed op, Matrix fixed);

  // The ops from the first of these on run on the batch's outputs.
  Slice gather(Slice input);
  Slice mean(Slice input);
  Slice merge(MergeRows op);  // fills in its output

  // Ends a plan whose output is logits.
  void pick(Slice logits, float cap = 0);
  // Ends a plan whose output is a vector, which the caller reads with Program::read.
  void yield(Slice vector) { plan_.vector = vector; }

  // For ops whose slices the caller fills in. The results that the op has `read` are used again.
  Slice lasting(uint32_t width, Rows rows);
  void append(Op op, std::initializer_list<Slice> read = {});

  Plan finish() &&;

 private:
  Slice temporary(uint32_t width, Rows rows);
  void release(Slice slice);
  Rows rows_of(Slice slice) const { return plan_.buffers[slice.buffer].rows; }

  enum class Use { Lasting, Temporary, Free };
  Plan plan_;
  std::vector<Use> uses_;
  std::optional<uint32_t> first_head_op_;
  uint32_t last_cached_ = 0;
};

}  // namespace ridge
