// Masks that arrive after the layers were submitted, on a real driver.

#include "gpu/picking_mixture.h"
#include "support/backends.h"

namespace ridge::test {
namespace {

TEST(LateMask, GivesTheCandidatesOfAnEarlyOne) {
  const Plan plan = picking_mixture();
  const auto& op = std::get<Mixture>(plan.ops[0]);
  const auto gpu = make_validated_vulkan();
  const LoadOptions whole{{.rows = 2, .context = 2}, Precision::Exact};
  std::vector<float> rows(size_t{2} * kSmallWidth);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = std::sin(static_cast<float>(i));
  const std::array<uint32_t, 2> odd_tokens{0xAAAAAAAA, 0xAAAAAAAA};
  const Output masked{.row = 1, .candidates = 4, .inverse_temperature = 2, .mask = odd_tokens};

  for (const LoadOptions& options : {whole, with_experts_on_cpu(whole)}) {
    const auto program = gpu->load(plan, options);
    ASSERT_EQ(program->offload().has_value(), options.offload.cpu_layers.has_value());
    const auto submit = [&](const Output& output, bool defers_pick) {
      program->poison();
      program->write(op.input, 0, rows);
      program->write(op.output, 0, rows);
      program->submit({.tokens = {0, 0}, .spans = {{.rows = 2}}, .outputs = {output}, .defers_pick = defers_pick});
    };
    submit({.row = 1}, true);
    program->submit_pick({&masked, 1});
    const Candidates late = program->wait().at(0);
    submit(masked, false);
    const Candidates early = program->wait().at(0);

    ASSERT_EQ(late.best.size(), 4U);
    for (size_t i = 0; i < late.best.size(); ++i) {
      EXPECT_EQ(late.best[i].token % 2, 1U);
      EXPECT_EQ(late.best[i].token, early.best[i].token);
    }
    // An offloaded expert may run on the CPU in one step and on the GPU in the next.
    EXPECT_NEAR(late.log_sum_exp, early.log_sum_exp, 1e-3);
  }
}

}  // namespace
}  // namespace ridge::test
