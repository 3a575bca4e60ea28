#include "backend/cpu/mixture.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace ridge::cpu {
namespace {

constexpr uint32_t kBlockTokens = 32;
constexpr uint32_t kRoundBlocks = 32;

void route(const Mixture& op, float* logits, uint32_t row, std::vector<ExpertJob>& jobs) {
  for (size_t e = 0; e < op.router_bias.size(); ++e) logits[e] += op.router_bias[e];
  std::vector<Candidate> ranking(op.routed());
  for (uint32_t e = 0; e < op.routed(); ++e) ranking[e] = {e, logits[e]};
  std::ranges::partial_sort(ranking, ranking.begin() + op.chosen, ranks_before);
  if (op.renormalised) ranking.resize(op.chosen);
  float total = 0;
  for (const Candidate& route : ranking) total += std::exp(route.logit - ranking[0].logit);
  ranking.resize(op.chosen);
  const auto add = [&](uint32_t e, float weight) {
    jobs[e].tokens.push_back({row, op.expert_scales.empty() ? weight : weight * op.expert_scales[e]});
  };
  for (const auto& [e, logit] : ranking) add(e, std::exp(logit - ranking[0].logit) / total);
  for (uint32_t e = op.routed(); e < jobs.size(); ++e) add(e, 1 / (1 + std::exp(-logits[e])));
}

}  // namespace

RoutedExperts::RoutedExperts(const Mixture& op, const InstructionSet& kernels, Precision precision, std::byte* memory,
                             ThreadPool& pool)
    : op_(op),
      kernels_(kernels),
      normed_{.input = op.input, .norm = op.routing_norm()},
      router_(op.router, memory, pool),
      products_(op, kernels, precision) {
  memory += TiledMatrix::bytes(op.router);
  std::vector<std::byte*> places;
  for (uint32_t e = 0; e < op.experts.size(); memory += PackedExpert(op, e++).bytes()) places.push_back(memory);
  pool.for_each(places.size(), [&](size_t e, unsigned /*thread*/) { PackedExpert(op, e).pack(places[e]); });
  experts_.assign(places.begin(), places.end());
}

size_t RoutedExperts::weight_bytes(const Mixture& op) {
  return TiledMatrix::bytes(op.router) + op.routed() * PackedExpert(op, 0).bytes() +
         op.shared * PackedExpert(op, op.experts.size() - 1).bytes();
}

void RoutedExperts::run(const Step& step, const Workspace& workspace) const {
  const RowView input = step.memory.rows(op_.input);
  std::vector<float> all = logits(input, step.rows, workspace);
  std::vector<ExpertJob> jobs(experts_.size());
  for (uint32_t e = 0; e < jobs.size(); ++e) jobs[e] = {e, experts_[e]};
  for (uint32_t row = 0; row < step.rows; ++row) route(op_, &all[size_t{row} * router_.tiles() * kTileRows], row, jobs);

  // The output may be the input, which later experts must still find as it was.
  const uint32_t width = op_.output.width;
  std::vector<float> sums(size_t{step.rows} * width);
  products_.add(jobs, input, {sums.data(), width}, workspace.pool, workspace.scratch.data());
  const RowView output = step.memory.rows(op_.output);
  workspace.pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    for (uint32_t i = 0; i < width; ++i) output[row][i] += sums[row * width + i];
  });
}

std::vector<float> RoutedExperts::logits(RowView input, uint32_t rows, const Workspace& workspace) const {
  const uint32_t runs = ceil_div(op_.input.width, kRunColumns);
  const uint32_t tiles = router_.tiles();
  std::vector<float> all(size_t{rows} * tiles * kTileRows);
  for (uint32_t first = 0; first < rows; first += kRoundBlocks * kBlockTokens) {
    const uint32_t tokens = std::min(rows - first, kRoundBlocks * kBlockTokens);
    const auto block = [&](uint32_t index) -> OperandBlock {
      std::byte* data = workspace.scratch.data() + size_t{index} * kBlockTokens * runs * run_bytes(Operand::Float);
      return {Operand::Float, data, runs, std::min(kBlockTokens, tokens - index * kBlockTokens)};
    };
    workspace.pool.for_each(tokens, [&](size_t token, unsigned /*thread*/) {
      kernels_.prepare_operands(normed_, input[first + token], block(token / kBlockTokens), token % kBlockTokens);
    });
    workspace.pool.for_each(size_t{ceil_div(tokens, kBlockTokens)} * tiles, [&](size_t task, unsigned /*thread*/) {
      alignas(64) float sums[kBlockTokens * kTileRows] = {};
      const OperandBlock operand = block(task / tiles);
      kernels_.multiply_tile(WeightType::F32, router_.tile(task % tiles), operand, sums);
      for (size_t i = 0; i < operand.tokens; ++i) {
        const size_t row = first + task / tiles * kBlockTokens + i;
        std::copy_n(&sums[i * kTileRows], kTileRows, &all[(row * tiles + task % tiles) * kTileRows]);
      }
    });
  }
  return all;
}

}  // namespace ridge::cpu
