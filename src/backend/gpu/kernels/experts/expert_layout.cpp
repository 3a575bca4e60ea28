#include "backend/gpu/kernels/experts/expert_layout.h"

#include "graph/packed_expert.h"

namespace ridge::gpu {

ExpertLayout::ExpertLayout(const Mixture& op) : op_(&op) {
  Resources routed;
  Resources shared;
  products_ = lay_out(op.experts.front(), routed);
  const std::vector<Product> shared_products = lay_out(op.experts.back(), shared);
  for (size_t i = 0; i < products_.size(); ++i) {
    std::vector<Bank::Segment>& segments = products_[i].bank.segments;
    Bank::Segment second = shared_products[i].bank.segments[0];
    segments[0].offset = routed_bytes_;
    second.offset = shared_bytes_;
    if (second.type != segments[0].type || second.offset != segments[0].offset) segments.push_back(second);
    routed_bytes_ += routed.requests()[products_[i].bank.buffer].bytes;
    shared_bytes_ += shared.requests()[shared_products[i].bank.buffer].bytes;
  }
}

void ExpertLayout::pack(uint32_t expert, std::byte* target, uint32_t part, uint32_t parts) const {
  PackedExpert(*op_, expert).pack(target, part, parts);
}

std::vector<ExpertLayout::Product> ExpertLayout::lay_out(const Expert& expert, Resources& resources) const {
  BankStore store(resources, UINT64_MAX);
  const auto alone = [&](const Matrix& matrix) { return BankStore(resources, UINT64_MAX).stacked({&matrix, 1})[0]; };
  if (interleaves_gate_and_up(*op_)) {
    return {{store.interleaved(expert.gate, expert.up)[0], Finish::GateInterleaved}, {alone(expert.down), Finish::Add}};
  }
  return {
      {alone(expert.gate), Finish::Store}, {alone(expert.up), Finish::GateStored}, {alone(expert.down), Finish::Add}};
}

}  // namespace ridge::gpu
