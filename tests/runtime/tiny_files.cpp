#include "runtime/tiny_files.h"

#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "support/gguf_file.h"

namespace ridge::test {
namespace {

constexpr uint64_t kWidth = 64;
constexpr uint64_t kHead = 32;
constexpr uint64_t kExperts = 4;

const std::vector<std::string> kTokens{"a", "b", "c", "d", "e", "f", "g", "h", "ab"};

using Shapes = std::map<std::string, std::vector<uint64_t>>;  // the fastest index first

GgufFile file_with_keys(Tiny kind) {
  const std::string name = kind == Tiny::Dense ? "llama" : kind == Tiny::Experts ? "qwen3moe" : "qwen35";
  std::map<std::string, uint32_t> sizes{{"block_count", kind == Tiny::Hybrid ? 2 : 1},
                                        {"context_length", kTinyContext},
                                        {"embedding_length", kWidth},
                                        {"feed_forward_length", kWidth},
                                        {"attention.head_count", 2},
                                        {"attention.head_count_kv", 1},
                                        {"attention.key_length", kHead},
                                        {"rope.dimension_count", kHead}};
  if (kind == Tiny::Experts)
    sizes.insert({{"expert_count", kExperts}, {"expert_used_count", 2}, {"expert_feed_forward_length", kWidth}});
  if (kind == Tiny::Hybrid) {
    sizes.insert({{"ssm.conv_kernel", 4},
                  {"ssm.state_size", kHead},
                  {"ssm.group_count", 1},
                  {"ssm.time_step_rank", 2},
                  {"ssm.inner_size", kWidth},
                  {"full_attention_interval", 2}});
  }
  GgufFile file;
  const std::string prefix = name + ".";
  for (const auto& [key, size] : sizes) file.add_whole(prefix + key, size);
  file.add_real(prefix + "attention.layer_norm_rms_epsilon", 1e-6F);
  file.add_real(prefix + "rope.freq_base", 1e4F);
  file.add_text("general.architecture", name);
  file.add_text("tokenizer.ggml.model", "gpt2");
  file.add_text("tokenizer.ggml.pre", "qwen2");
  file.add_texts("tokenizer.ggml.tokens", kTokens);
  file.add_texts("tokenizer.ggml.merges", {"a b"});
  file.add_text("tokenizer.chat_template", "{% for m in messages %}h{{ m.content }}{% endfor %}h");
  return file;
}

void add_layer(Shapes& shapes, Tiny kind, int layer) {
  const auto add = [&](std::initializer_list<const char*> names, const std::vector<uint64_t>& shape) {
    for (const char* name : names) shapes["blk." + std::to_string(layer) + "." + name] = shape;
  };
  add({"attn_norm.weight", kind == Tiny::Hybrid ? "post_attention_norm.weight" : "ffn_norm.weight"}, {kWidth});
  if (kind == Tiny::Experts) {
    add({"ffn_gate_inp.weight"}, {kWidth, kExperts});
    add({"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"}, {kWidth, kWidth, kExperts});
  } else {
    add({"ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"}, {kWidth, kWidth});
  }
  if (kind == Tiny::Hybrid && layer == 0) {
    add({"attn_qkv.weight"}, {kWidth, 2 * kWidth});
    add({"attn_gate.weight", "ssm_out.weight"}, {kWidth, kWidth});
    add({"ssm_alpha.weight", "ssm_beta.weight"}, {kWidth, 2});
    add({"ssm_conv1d.weight"}, {4, 2 * kWidth});
    add({"ssm_a", "ssm_dt.bias"}, {2});
    add({"ssm_norm.weight"}, {kHead});
    return;
  }
  add({"attn_q.weight"}, {kWidth, kind == Tiny::Hybrid ? 2 * kWidth : kWidth});
  add({"attn_k.weight", "attn_v.weight"}, {kWidth, kHead});
  add({"attn_output.weight"}, {kWidth, kWidth});
  if (kind != Tiny::Dense) add({"attn_q_norm.weight", "attn_k_norm.weight"}, {kHead});
}

}  // namespace

void write_tiny_model(const std::filesystem::path& path, Tiny kind) {
  Shapes shapes{{"token_embd.weight", {kWidth, kTokens.size()}},
                {"output.weight", {kWidth, kTokens.size()}},
                {"output_norm.weight", {kWidth}}};
  add_layer(shapes, kind, 0);
  if (kind == Tiny::Hybrid) add_layer(shapes, kind, 1);

  GgufFile file = file_with_keys(kind);
  std::minstd_rand random(static_cast<uint32_t>(kind) + 1);
  std::uniform_real_distribution<float> weight(-0.2F, 0.2F);
  for (const auto& [name, shape] : shapes) {
    const float mean = name.ends_with("ssm_a") ? -1 : name.ends_with("norm.weight") ? 1 : 0;
    std::vector<float> values(std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()));
    for (float& value : values) value = mean + weight(random);
    file.add_tensor(name, shape, values);
  }
  file.write(path);
}

}  // namespace ridge::test
