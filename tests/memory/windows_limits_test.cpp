// What the kernels lose under the limits of AMD's Windows driver: 32 KiB of shared memory, and buffers of 2 GiB.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "backend/gpu/lowered_plan.h"
#include "graph/kv_modes.h"
#include "lab/audit.h"
#include "memory/mock_radeon.h"

namespace ridge::test {
namespace {

using enum WeightType;
using Names = std::set<std::string>;

struct Gpu {
  std::string name;
  gpu::Features features;
};

std::ostream& operator<<(std::ostream& stream, const Gpu& gpu) { return stream << gpu.name; }

gpu::Features with_layout(const gpu::MatrixLayout& layout, bool int8_by_line) {
  gpu::Features features = kRdna3;
  features.layouts = {layout, int8_by_line};
  return features;
}

gpu::Features with_64_lanes(gpu::Features features) {
  features.subgroup = 64;
  features.wide_subgroup = 0;
  return features;
}

std::vector<Gpu> gpus() {
  return {{"rdna3", with_layout({2, false, true, true, 1, 0x76543210, 0x76543210, 0x76543210}, true)},
          {"rdna4", with_layout({2, false, false, true, 8, 0x3210, 0x3210, 0x76543210}, true)},
          {"nvidia", with_layout({4, true, false, false, 2, 0x9810, 0x9810, 0xba983210}, false)},
          {"unknown_layout", kRdna3},
          {"only_64_lanes", with_64_lanes(kRdna3)},
          {"no_matrices", kRdna2},
          {"no_matrices_and_only_64_lanes", with_64_lanes(kRdna2)}};
}

// Beside audit_plan's, the heads of the 27B, the 35B, Qwen3, Gemma 4's two kinds of layer, and the towers.
Plan attention_shapes() {
  PlanBuilder builder;
  for (const auto [heads, kv_heads, size] :
       {std::array{24U, 4U, 256U}, {16U, 2U, 256U}, {32U, 8U, 128U}, {32U, 16U, 256U}, {32U, 4U, 512U}}) {
    builder.attend({builder.input(heads * size), builder.input(kv_heads * size), builder.input(kv_heads * size), heads,
                    kv_heads, size});
  }
  const Slice patches = builder.input(16 * 72);
  builder.attend_fully({patches, patches, patches, 16, 72});
  return std::move(builder).finish();
}

// The type with the largest table, which also lies in shared memory.
Plan products_with_a_table() {
  const Plan plan = audit_plan(IQ1_S);
  return plan.subset([&](uint32_t op) {
    return std::holds_alternative<Project>(plan.ops[op]) || std::holds_alternative<Mixture>(plan.ops[op]);
  });
}

// As "OP=VARIANT".
Names variants_of(const Op& op, const gpu::Features& features) {
  Names names;
  for (const VariantInfo& variant :
       std::visit([&](const auto& each) { return gpu::list_variants(each, features); }, op))
    names.insert(format_text("{}={}", op_name(op), variant.name));
  return names;
}

class WindowsLimits : public testing::TestWithParam<Gpu> {
 protected:
  WindowsLimits() {
    held_.shared_bytes = 32768;
    held_.buffer_bytes = 2 * kGiB;
  }

  // Each variant that is lost must be listed, with a close one that stays.
  void expect_to_lose_only(const Plan& plan, const std::map<std::string, std::string>& substitutes) const {
    for (const Op& op : plan.ops) {
      const Names kept = variants_of(op, held_);
      for (std::string name : variants_of(op, GetParam().features)) {
        if (kept.contains(name)) continue;
        if (name.ends_with("_w64")) name.resize(name.size() - 4);
        EXPECT_TRUE(substitutes.contains(name) && kept.contains(substitutes.at(name))) << name << ", " << op_shape(op);
      }
    }
  }

  // Not every kernel is asked whether it fits.
  void expect_every_kernel_to_fit(const Plan& plan, const LoadOptions& options) {
    const gpu::LoweredPlan lowered(held_, plan, options);
    gpu::Dispatches dispatches = lowered.preparation();
    const auto add = [&](uint32_t rows, Pass pass) {
      const Batch batch{.tokens = std::vector<uint32_t>(rows),
                        .spans = {{.rows = rows, .position = 4096}},
                        .outputs = {Output{}},
                        .pass = pass};
      std::ranges::move(lowered.step(gpu::shape_of(batch)), std::back_inserter(dispatches));
    };
    for (const uint32_t rows : {1U, 4U, 8U, 32U, 512U}) add(rows, Pass::Read);
    for (const Pass pass : {Pass::Verify, Pass::Keep}) add(8, pass);
    for (const gpu::Dispatch& dispatch : dispatches) {
      if (!seen_.insert(dispatch.pipeline).second) continue;
      EXPECT_TRUE(held_.kernels->fits_shared_memory(held_, dispatch.pipeline))
          << dispatch.pipeline.shader << " of " << dispatch.variant;
    }
  }

  gpu::Features held_ = GetParam().features;
  std::set<gpu::PipelineKey> seen_;
};

TEST_P(WindowsLimits, CostAttentionNoVariant) {
  for (const KvMode mode : {KvMode::F16, KvMode::Q8}) expect_to_lose_only(with_kv_mode(attention_shapes(), mode), {});
}

TEST_P(WindowsLimits, CostProductsOnlyTheirLargestForms) {
  std::map<std::string, std::string> substitutes{{"project=direct_16", "project=direct_12"},
                                                 {"project=f16_128x128_deep", "project=f16_128x128"},
                                                 {"experts=direct_64x256", "experts=direct_32x128"}};
  expect_to_lose_only(audit_plan(Q4_K), substitutes);
  substitutes["project=direct_16"] = substitutes["project=direct_12"] = "project=direct_8";
  expect_to_lose_only(products_with_a_table(), substitutes);
}

TEST_P(WindowsLimits, HoldEveryKernelOfEveryVariant) {
  for (const Plan& plan : {audit_plan(Q4_K), attention_shapes(), products_with_a_table()}) {
    LoadOptions options{.capacity = {.rows = 512, .outputs = 8, .context = 8192, .pages = 128, .verified_rows = 8}};
    std::map<std::string, Names> waiting;
    for (const Op& op : plan.ops) waiting[std::string(op_name(op))].merge(variants_of(op, held_));
    // Each round forces another variant on every op that has one left.
    for (; !waiting.empty(); std::erase_if(waiting, [](const auto& each) { return each.second.empty(); })) {
      for (auto& [op, names] : waiting)
        options.forced_variants[op] = names.extract(names.begin()).value().substr(op.size() + 1);
      expect_every_kernel_to_fit(plan, options);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, WindowsLimits, testing::ValuesIn(gpus()), testing::PrintToStringParamName());

TEST(WindowsBuffers, ChangeNoPlan) {
  gpu::Features held = kRdna3;
  held.buffer_bytes = 2 * kGiB;
  for (const Plan& plan : {shapes_of_9b(), shapes_of_experts(), attention_shapes()}) {
    const Workload server{.context = {262144}, .sequences = 8, .shares_pages = true};
    const Capacity usual = plan_memory(MockRadeon(card_heaps(48 * kGiB)), plan, server).capacity;
    const Capacity limited = plan_memory(MockRadeon(card_heaps(48 * kGiB), held), plan, server).capacity;
    EXPECT_EQ(limited.context, usual.context);
    EXPECT_EQ(limited.rows, usual.rows);
    EXPECT_EQ(limited.pages, usual.pages);
  }
}

}  // namespace
}  // namespace ridge::test
