#include "backend/reference/reference_backend.h"

#include "backend/host/host_program.h"
#include "backend/reference/reference_ops.h"
#include "base/resources.h"
#include "base/thread_pool.h"

namespace ridge {
namespace {

class ReferenceProgram final : public HostProgram {
 public:
  using HostProgram::HostProgram;

 private:
  void project(const Project& op, const Step& step) override { reference::project(op, step); }

  void attend(const Attention& op, const Step& step) override { reference::attend(op, step); }

  void delta_net(const DeltaNet& op, const Step& step) override { reference::delta_net(op, step); }

  void mix_experts(const Mixture& op, const Step& step) override { reference::mix_experts(op, step); }

  void layer_norm(const LayerNorm& op, const Step& step) override { reference::layer_norm(op, step); }

  void activate(const Activate& op, const Step& step) override { reference::activate(op, step); }

  void attend_fully(const FullAttention& op, const Step& step) override { reference::attend_fully(op, step); }

  std::vector<Candidates> pick(const Pick& op, const Step& step) override { return reference::pick(op, step); }

  ThreadPool& threads() override { return one_thread_; }

  ThreadPool one_thread_{1};
};

class ReferenceBackend final : public Backend {
 public:
  DeviceInfo device() const override {
    return {
        .name = "reference", .driver = "plain loops", .free_memory = available_memory(), .state_layout = "reference 1"};
  }

  std::vector<VariantInfo> variants(const Op& /*op*/) const override { return {{std::string(HostProgram::kPlain)}}; }

  // Weights are read where they lie.
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return HostMemory::need(plan, options.capacity);
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::make_unique<ReferenceProgram>(plan, options.capacity);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace ridge
