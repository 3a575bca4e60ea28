#include "backend/cpu/cpu_experts.h"

#include "backend/cpu/expert_products.h"

namespace ridge {
namespace {

class CpuExperts final : public HostExperts {
 public:
  explicit CpuExperts(unsigned threads) : pool_(threads), kernels_(*cpu::usable_instruction_sets().front()) {}

  ThreadPool& threads() override { return pool_; }

  void run(const Mixture& op, std::span<const ExpertJob> jobs, Precision precision, const float* inputs,
           float* sums) override {
    if (const size_t bytes = cpu::ExpertProducts::scratch_bytes(op); bytes > scratch_.size())
      scratch_ = PageBuffer(bytes);
    // A view has no read-only form.
    const RowView input{const_cast<float*>(inputs), op.input.width};
    cpu::ExpertProducts(op, kernels_, precision).add(jobs, input, {sums, op.output.width}, pool_, scratch_.data());
  }

 private:
  ThreadPool pool_;
  const cpu::InstructionSet& kernels_;
  PageBuffer scratch_;
};

}  // namespace

std::unique_ptr<HostExperts> make_cpu_experts(unsigned threads) { return std::make_unique<CpuExperts>(threads); }

}  // namespace ridge
