#pragma once

#include <cstdint>
#include <optional>
#include <span>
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

// Where a draft head lies in a plan: after the model's layers, and before its head. All are 0 if there is none.
struct DraftOps {
  uint32_t first = 0;
  uint32_t attention = 0;  // the last op that follows the model; it then only appends to its cache
  uint32_t end = 0;

  bool empty() const { return end == 0; }
};

// A model's forward pass.
struct Plan {
  std::vector<ActivationBuffer> buffers;
  std::vector<Op> ops;

  // The ops before the first Gather, which run on every token, and the rest, which run on the outputs.
  std::span<const Op> trunk() const;
  std::span<const Op> head() const;

  DraftOps draft() const;

  // Indices into `ops`.
  std::vector<uint32_t> ops_of(Pass pass) const;
  bool only_appends(uint32_t op, Pass pass) const;

  // The attention op whose cache this one reads: itself, unless it borrows.
  uint32_t cache_owner(uint32_t op) const;

  // What the last Pick reads, and what the draft head's does.
  Slice logits() const;
  Slice draft_logits() const;

  StateSize state() const;

  // The mean size of the trunk's weights that a token meets.
  double bits_per_weight() const;
};

// Appends ops to a plan and finds buffers for their results. A result of project, gate, attend or delta_net may be read
// by one later op, after which its buffer is used again; the other results last.
class PlanBuilder {
 public:
  // A buffer that the caller fills through Program::write.
  Slice input(uint32_t width);

  Slice embed(Matrix table, float scale = 1);
  std::vector<Slice> project(Slice input, std::optional<Norm> norm, std::vector<Project::Part> parts);
  Slice gate(Slice input, std::optional<Norm> norm, Matrix gate, Matrix up, Epilogue gating = Epilogue::SiluGated);
  void add_projection(Slice sum, Slice input, Matrix weight);

  void add_mixture(Mixture op);

  // Counts as a reading of the op's input only if that is a whole branch, added to the output.
  void add_normed(AddNormed op);

  // These fill in the op's output.
  Slice attend(Attention op);
  Slice attend_sparsely(SparseAttention op);
  Slice delta_net(DeltaNet op);

  // Starts a draft head and returns its residual: merge Join(table[token]), for each stream. Fills in all slices but
  // the op's stream.
  Slice join(Matrix table, Join op, const Matrix& merge);

  // The logits of the op's fixed tokens, whose rows `fixed` holds, and then of listed ones. Fills in its output.
  Slice score(ScoreListed op, Matrix fixed);

  Slice gather(Slice input);
  void pick(Slice logits, float cap = 0);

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
};

}  // namespace ridge
