// What the plans compute is tested against transformers and llama.cpp, in tests/oracle/test_architectures.py.

#include "model/model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/error.h"

namespace ridge {
namespace {

// A qwen35 GGUF in memory: a DeltaNet layer, then an attention layer.
struct Draft {
  std::map<std::string, Metadata::Value> keys{
      {"block_count", 2},           {"context_length", 128},
      {"embedding_length", 32},     {"feed_forward_length", 48},
      {"attention.head_count", 4},  {"attention.head_count_kv", 2},
      {"attention.key_length", 16}, {"attention.layer_norm_rms_epsilon", 1e-6},
      {"rope.freq_base", 100.0},    {"rope.dimension_count", 4},
      {"ssm.conv_kernel", 4},       {"ssm.state_size", 8},
      {"ssm.group_count", 2},       {"ssm.time_step_rank", 6},
      {"ssm.inner_size", 48},       {"full_attention_interval", 2},
  };
  std::map<std::string, std::vector<uint64_t>> shapes{
      {"token_embd.weight", {50, 32}},
      {"output_norm.weight", {32}},
      {"blk.0.attn_qkv.weight", {80, 32}},
      {"blk.0.attn_gate.weight", {48, 32}},
      {"blk.0.ssm_alpha.weight", {6, 32}},
      {"blk.0.ssm_beta.weight", {6, 32}},
      {"blk.0.ssm_conv1d.weight", {80, 4}},
      {"blk.0.ssm_a", {6}},
      {"blk.0.ssm_dt.bias", {6}},
      {"blk.0.ssm_norm.weight", {8}},
      {"blk.0.ssm_out.weight", {32, 48}},
      {"blk.1.attn_q.weight", {128, 32}},
      {"blk.1.attn_k.weight", {32, 32}},
      {"blk.1.attn_v.weight", {32, 32}},
      {"blk.1.attn_q_norm.weight", {16}},
      {"blk.1.attn_k_norm.weight", {16}},
      {"blk.1.attn_output.weight", {32, 64}},
  };

  Draft() {
    for (const std::string block : {"blk.0.", "blk.1."}) {
      shapes[block + "attn_norm.weight"] = shapes[block + "post_attention_norm.weight"] = {32};
      shapes[block + "ffn_gate.weight"] = shapes[block + "ffn_up.weight"] = {48, 32};
      shapes[block + "ffn_down.weight"] = {32, 48};
    }
  }

  Checkpoint checkpoint() const {
    Checkpoint::Contents contents;
    contents.metadata.add("general.architecture", std::string_view("qwen35"));
    for (const auto& [key, value] : keys) {
      const bool whole = key.starts_with("general.") || key.starts_with("tokenizer.") || key.starts_with("prism.");
      contents.metadata.add((whole ? "" : "qwen35.") + key, value);
    }
    for (const auto& [name, shape] : shapes) {
      Tensor tensor{.name = name, .shape = shape, .type_name = "F32", .type = WeightType::F32};
      const auto values = std::make_shared<std::vector<float>>(tensor.elements(), -1.0F);
      tensor.data = std::as_bytes(std::span(*values));
      tensor.owner = values;
      contents.tensors.push_back(std::move(tensor));
    }
    return Checkpoint(std::move(contents));
  }

  Model load() const { return load_model(checkpoint()); }

  void stack(const std::string& block, const std::string& stem, std::initializer_list<std::string> parts) {
    uint64_t rows = 0;
    for (const std::string& part : parts) rows += shapes.extract(block + part + ".weight").mapped()[0];
    shapes[block + stem + ".weight"] = {rows, 32};
  }

  std::string refusal() const {
    try {
      load();
      return "";
    } catch (const InputError& error) {
      return error.what();
    }
  }
};

TEST(Model, CountsATiedEmbeddingOnce) {
  Draft draft;
  const Model tied = draft.load();
  EXPECT_EQ(tied.vocabulary_size, 50U);
  EXPECT_EQ(tied.parameters, 25'556U);
  draft.shapes["output.weight"] = {50, 32};
  EXPECT_EQ(draft.load().parameters, tied.parameters + 50 * 32);
}

TEST(Model, LeavesTheDraftBlockOut) {
  Draft draft;
  const size_t ops = draft.load().plan.ops.size();
  draft.shapes["blk.2.nextn.eh_proj.weight"] = {32, 64};
  EXPECT_NE(draft.refusal().find("would leave out"), std::string::npos);
  draft.keys["block_count"] = 3;
  draft.keys["nextn_predict_layers"] = 1;
  EXPECT_EQ(draft.load().layers, 2U);
  EXPECT_EQ(draft.load().plan.ops.size(), ops);
  std::erase_if(draft.shapes, [](const auto& entry) { return entry.first.starts_with("blk.0."); });
  EXPECT_NE(draft.refusal().find("(MTP) head"), std::string::npos);
}

TEST(Model, DoesNotTakeItsLastLayerForADraftBlock) {
  Draft draft;
  draft.keys["nextn_predict_layers"] = 1;
  EXPECT_NE(draft.refusal().find("nextn_predict_layers = 1, but blk.1 is an ordinary layer"), std::string::npos);
  draft.keys["block_count"] = 3;  // a head that was taken out is no loss
  EXPECT_EQ(draft.load().layers, 2U);
}

Draft stacked_draft() {
  Draft draft;
  draft.stack("blk.0.", "attn_qkv_gate", {"attn_qkv", "attn_gate"});
  draft.stack("blk.0.", "ssm_beta_alpha", {"ssm_beta", "ssm_alpha"});
  draft.stack("blk.1.", "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  return draft;
}

TEST(Model, CutsStacksByRowsWithoutCopying) {
  const Checkpoint checkpoint = stacked_draft().checkpoint();
  const Model model = load_model(checkpoint);
  EXPECT_EQ(model.parameters, Draft().load().parameters);
  std::vector<const std::byte*> found;
  for (const Op& op : model.plan.ops) {
    const auto* project = std::get_if<Project>(&op);
    if (project == nullptr || project->parts.size() < 3) continue;
    for (const Project::Part& part : project->parts) found.push_back(part.weight.data);
  }
  const auto row = [&](const std::string& stem, uint32_t index) {
    return checkpoint.find(stem + ".weight")->matrix().row(index);
  };
  EXPECT_EQ(found, (std::vector{row("blk.0.attn_qkv_gate", 0), row("blk.0.attn_qkv_gate", 80),
                                row("blk.0.ssm_beta_alpha", 6), row("blk.0.ssm_beta_alpha", 0),
                                row("blk.1.attn_qkv", 0), row("blk.1.attn_qkv", 128), row("blk.1.attn_qkv", 160)}));
}

TEST(Model, NamesAStackOfTheWrongSize) {
  for (const std::string name :
       {"blk.0.attn_qkv_gate.weight", "blk.0.ssm_beta_alpha.weight", "blk.1.attn_qkv.weight"}) {
    const uint64_t rows = stacked_draft().shapes[name][0];
    for (const uint64_t wrong : {uint64_t{1}, rows - 1, rows + 1, rows + 2, 2 * rows}) {
      Draft draft = stacked_draft();
      draft.shapes[name][0] = wrong;
      EXPECT_NE(draft.refusal().find(name), std::string::npos) << name << ' ' << wrong << ' ' << draft.refusal();
    }
  }
  Draft draft = stacked_draft();
  draft.shapes["blk.1.attn_k.weight"] = {32, 32};
  EXPECT_NE(draft.refusal().find("blk.1.attn_k.weight in two forms"), std::string::npos);
}

TEST(Model, ASettingThatItDoesNotComputeIsRefusedUnlessItChangesNothing) {
  using Flags = std::vector<int64_t>;
  const std::vector<std::tuple<std::string, Metadata::Value, Metadata::Value>> settings{
      {"embedding_scale", 1.0, 12.0},
      {"residual_scale", 0.0, 0.22},
      {"logit_scale", 1.0, 0.125},
      {"final_logit_softcapping", 0.0, 30.0},
      {"attn_logit_softcapping", 0.0, 50.0},
      {"attention.scale", 0.0, 0.5},
      {"attention.clamp_kqv", 0.0, 8.0},
      {"attention.max_alibi_bias", 0.0, 8.0},
      {"attention.causal", true, false},
      {"attention.sliding_window", 128, 64},
      {"attention.shared_kv_layers", 0, 1},
      {"attention.value_length", 16, 8},
      {"attention.rope_pattern", Flags{1, 1}, Flags{1, 0}},
      {"attention.head_count", Flags{4, 4}, Flags{2, 4}},
      {"rope.dimension_sections", Flags{1, 1, 0, 0}, Flags{1, 0, 0, 1}},
      {"hidden_activation", std::string_view("silu"), std::string_view("gelu")},
      {"swiglu_clamp", std::vector<double>{0, 0}, std::vector<double>{0, 7}},
      {"use_parallel_residual", false, true},
      {"num_loops", 1, 2},
      {"expert_gating_func", 1, 2},
      {"expert_weights_scale", 1.0, 2.5},
      {"prism.hadamard.block_size", 0, 32},
  };
  for (const auto& [key, neutral, other] : settings) {
    Draft draft;
    draft.keys[key] = neutral;
    EXPECT_EQ(draft.refusal(), "");
    draft.keys[key] = other;
    EXPECT_NE(draft.refusal().find(key), std::string::npos) << key;
  }
}

TEST(Model, OneThatPoolsIsNotForChat) {
  Draft draft;
  draft.keys["pooling_type"] = int64_t{UINT32_MAX};
  EXPECT_EQ(draft.refusal(), "");
  draft.keys["pooling_type"] = 3;
  EXPECT_NE(draft.refusal().find("generate text"), std::string::npos);
}

TEST(Model, FoldedWeightsAreRefusedFromTheKeysAlone) {
  Draft draft;
  draft.shapes.clear();
  EXPECT_NO_THROW(refuse_unsupported(draft.checkpoint()));
  draft.keys["prism.hadamard.version"] = 1;
  EXPECT_THROW(refuse_unsupported(draft.checkpoint()), InputError);
}

TEST(Model, QwenHasSamplingValuesForEachMode) {
  Draft draft;
  draft.keys["general.sampling.temp"] = 1.0;
  draft.keys["general.sampling.min_p"] = 0.25;
  const Model model = draft.load();
  const auto values = [](const SamplingDefaults& s) {
    return std::tuple(*s.temperature, *s.top_k, *s.top_p, *s.min_p);
  };
  EXPECT_EQ(values(model.thinking_sampling), std::tuple(1.0F, 20U, 0.95F, 0.25F));
  EXPECT_EQ(values(model.direct_sampling), std::tuple(0.7F, 20U, 0.8F, 0.25F));
  EXPECT_EQ(model.sampling.top_k, std::nullopt);
}

TEST(Model, SuppressesOnlyTokensThatItHas) {
  Draft draft;
  draft.keys["tokenizer.ggml.suppress_tokens"] = std::vector<int64_t>{49, -1, 3, 50, 3};
  EXPECT_EQ(draft.load().suppressed_tokens, (std::vector<uint32_t>{3, 49}));
}

TEST(Model, FlagsForTheLayersOverrideTheInterval) {
  Draft draft;
  draft.keys["full_attention_interval"] = 4;
  EXPECT_NE(draft.refusal(), "");
  draft.keys["attention.recurrent_layers"] = std::vector<int64_t>{1, 0};
  EXPECT_EQ(draft.refusal(), "");
}

TEST(Model, YarnExtendsTheContext) {
  Draft draft;
  draft.keys["rope.scaling.type"] = std::string_view("yarn");
  draft.keys["rope.scaling.factor"] = 4.0;
  EXPECT_EQ(draft.load().trained_context, 512U);
}

TEST(Model, ASenselessSamplingValueCountsAsUnpublished) {
  Draft draft;
  draft.keys["general.sampling.temp"] = 0.5;
  draft.keys["general.sampling.top_p"] = 7.0;
  draft.keys["general.sampling.top_k"] = -1;
  const SamplingDefaults sampling = draft.load().sampling;
  EXPECT_EQ(sampling.temperature, 0.5F);
  EXPECT_EQ(sampling.top_p, std::nullopt);
  EXPECT_EQ(sampling.top_k, std::nullopt);
}

TEST(Model, NamesTheSettingThatPassesAnOpsLimit) {
  const std::vector<std::pair<std::string, int64_t>> settings{
      {"embedding_length", 30},      {"feed_forward_length", 50},    {"attention.key_length", 12},
      {"attention.key_length", 264}, {"attention.head_count_kv", 3}, {"rope.dimension_count", 3},
      {"rope.dimension_count", 18},  {"ssm.state_size", 12},         {"ssm.state_size", 136},
      {"ssm.inner_size", 72},        {"ssm.inner_size", 6 * 136},    {"ssm.time_step_rank", 3},
      {"ssm.conv_kernel", 1},        {"ssm.conv_kernel", 9},
  };
  for (const auto& [key, value] : settings) {
    Draft draft;
    draft.keys[key] = value;
    EXPECT_NE(draft.refusal().find(format_text("qwen35.{} = {}", key, value)), std::string::npos) << draft.refusal();
  }
}

TEST(Model, RefusesAnyTensorThatIsMissingOrMisshapen) {
  for (const auto& [name, shape] : Draft().shapes) {
    Draft draft;
    ++draft.shapes[name].back();
    EXPECT_NE(draft.refusal().find(name), std::string::npos) << name;
    draft.shapes.erase(name);
    EXPECT_NE(draft.refusal().find(name), std::string::npos) << name;
  }
}

TEST(Model, AnyValueOfAnySettingIsRefusedOrUsable) {
  using Limits = std::numeric_limits<double>;
  const std::vector<Metadata::Value> values{0,
                                            1,
                                            -1,
                                            1 << 20,
                                            int64_t{1} << 32,
                                            INT64_MAX,
                                            INT64_MIN,
                                            1.0,
                                            1e-300,
                                            1e38,
                                            Limits::infinity(),
                                            Limits::quiet_NaN(),
                                            true,
                                            std::string_view("\n"),
                                            std::vector<int64_t>{},
                                            std::vector<double>{1, 2}};
  Draft base;
  base.keys.insert({{"rope.scaling.type", std::string_view("yarn")},
                    {"rope.scaling.factor", 2.0},
                    {"rope.scaling.original_context_length", 64},
                    {"rope.scaling.yarn_beta_fast", 32.0},
                    {"rope.scaling.attn_factor", 1.0},
                    {"attention.recurrent_layers", std::vector<int64_t>{1, 0}},
                    {"nextn_predict_layers", 0}});
  ASSERT_EQ(base.refusal(), "");
  for (const auto& [key, unused] : base.keys) {
    for (const Metadata::Value& value : values) {
      SCOPED_TRACE(key + " = " + describe(value));
      Draft draft = base;
      draft.keys[key] = value;
      if (const std::string line = draft.refusal(); !line.empty()) {
        EXPECT_TRUE(line.find("; ") != std::string::npos && line.find('\n') == std::string::npos) << line;
        continue;
      }
      const Model model = draft.load();
      EXPECT_GT(model.trained_context, 0U);
      for (const Op& op : model.plan.ops) {
        const auto* attention = std::get_if<Attention>(&op);
        if (attention == nullptr) continue;
        EXPECT_GT(attention->query_norm->epsilon, 0);
        EXPECT_TRUE(std::isnormal(attention->rope.magnitude));
        EXPECT_TRUE(std::ranges::all_of(attention->rope.frequencies, [](float f) { return std::isfinite(f); }));
      }
    }
  }
}

}  // namespace
}  // namespace ridge
