#include "graph/dataflow.h"

#include <algorithm>
#include <optional>
#include <span>

namespace ridge {
namespace {

void add_if(std::vector<Slice>& slices, const std::optional<Slice>& slice) {
  if (slice) slices.push_back(*slice);
}

// There is no default, so a new op does not compile without its own.
Accesses accesses(const Embed& op) { return {.writes = {op.output}}; }
Accesses accesses(const NgramEmbed& op) { return {.writes = {op.output}}; }
Accesses accesses(const DeltaNet& op) { return {{op.mixed, op.gate, op.alpha, op.beta}, {op.output}}; }
Accesses accesses(const Mixture& op) { return {{op.input, op.output}, {op.output}}; }
Accesses accesses(const Gather& op) { return {{op.input}, {op.output}}; }
Accesses accesses(const Pick& op) { return {{op.logits}, {op.logits}}; }
Accesses accesses(const Join& op) { return {{op.embedded, op.stream, op.drafted}, {op.output}}; }
Accesses accesses(const ScoreListed& op) { return {{op.input}, {op.output}}; }
Accesses accesses(const Silu& op) { return {{op.output}, {op.output}}; }
Accesses accesses(const Blend& op) { return {{op.streams, op.gates}, {op.branch, op.output}}; }
Accesses accesses(const NgramMix& op) { return {{op.key, op.value, op.output}, {op.output}}; }
Accesses accesses(const ChainLink& op) { return {{op.logits, op.bias}, {op.logits, op.output}}; }
Accesses accesses(const Tap& op) { return {{op.input}, {op.output}}; }

Accesses accesses(const BlockConvolution& op) {
  Accesses found{{op.input, op.changes}, {op.output}};
  if (op.adds) found.reads.push_back(op.output);
  return found;
}

Accesses accesses(const AddPositions& op) { return {{op.output}, {op.output}}; }
Accesses accesses(const Activate& op) { return {{op.output}, {op.output}}; }
Accesses accesses(const FullAttention& op) { return {{op.query, op.key, op.value}, {op.query, op.key, op.output}}; }
Accesses accesses(const Mean& op) { return {{op.input}, {op.output}}; }
Accesses accesses(const MergeRows& op) { return {{op.input}, {op.output}}; }

Accesses accesses(const TurnHeads& op) {
  Accesses found{{op.output}, {op.output}};
  add_if(found.reads, op.turns);
  return found;
}

Accesses accesses(const Clamp& op) {
  Accesses found{{op.input}, {op.output}};
  if (op.gated) found.reads.push_back(op.output);
  return found;
}

Accesses accesses(const LayerNorm& op) {
  if (!op.branch) return {{op.input}, {op.output}};
  return {{op.input, *op.branch}, {op.input, op.output}};
}

Accesses accesses(const Project& op) {
  Accesses found{{op.input}, {op.output}};
  if (op.epilogue == Epilogue::Add) found.reads.push_back(op.output);
  return found;
}

Accesses accesses(const Attention& op) {
  Accesses found{{op.query}, {op.output}};
  if (op.appends()) found.reads.insert(found.reads.end(), {op.key, op.value});
  add_if(found.reads, op.gate);
  return found;
}

Accesses accesses(const SparseAttention& op) {
  Accesses found = accesses(op.attention);
  found.reads.insert(found.reads.end(), {op.index_query, op.index_key});
  return found;
}

Accesses accesses(const AddNormed& op) {
  Accesses found{{op.input, op.base}, {op.output}};
  if (op.pair) found.reads.push_back(op.pair->second);
  if (op.gated) found.reads.push_back(op.output);
  add_if(found.writes, op.cleared);
  return found;
}

Accesses accesses(const Spread& op) {
  Accesses found;
  add_if(found.reads, op.branch);
  add_if(found.reads, op.strengths);
  if (!op.branch || op.strengths) found.reads.push_back(op.streams);
  if (op.branch) found.writes.push_back(op.streams);
  if (op.norm) found.writes.push_back(op.output);
  return found;
}

// What is known of one column, as the ops go by.
enum class Column : uint8_t { Unwritten, WrittenBefore, Crossing, Overwritten };

class Columns {
 public:
  explicit Columns(const Plan& plan) {
    for (const ActivationBuffer& buffer : plan.buffers) buffers_.emplace_back(buffer.stride, Column::Unwritten);
  }

  void change(std::span<const Slice> slices, Column from, Column to) {
    for (const Slice slice : slices)
      std::ranges::replace(std::span(buffers_[slice.buffer]).subspan(slice.offset, slice.width), from, to);
  }

  std::vector<Slice> runs_of(Column wanted) const {
    std::vector<Slice> runs;
    for (uint32_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      const std::vector<Column>& columns = buffers_[buffer];
      for (uint32_t column = 0; column < columns.size(); ++column) {
        if (columns[column] != wanted) continue;
        if (column == 0 || columns[column - 1] != wanted) runs.push_back({buffer, column, 0});
        ++runs.back().width;
      }
    }
    return runs;
  }

 private:
  std::vector<std::vector<Column>> buffers_;
};

}  // namespace

Accesses accesses_of(const Op& op) {
  return std::visit([](const auto& specific) { return accesses(specific); }, op);
}

std::vector<Slice> slices_crossing(const Plan& plan, uint32_t cut) {
  Columns columns(plan);
  for (const Op& op : std::span(plan.ops).first(cut))
    columns.change(accesses_of(op).writes, Column::Unwritten, Column::WrittenBefore);
  for (const Op& op : std::span(plan.ops).subspan(cut)) {
    const Accesses used = accesses_of(op);
    columns.change(used.reads, Column::WrittenBefore, Column::Crossing);
    columns.change(used.writes, Column::WrittenBefore, Column::Overwritten);
  }
  return columns.runs_of(Column::Crossing);
}

}  // namespace ridge
