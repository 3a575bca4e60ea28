// Decoding with light barriers, against the same device with full ones.

#include <gtest/gtest.h>

#include "support/backends.h"
#include "support/small_model.h"
#include "tune/row_error.h"

namespace ridge::test {
namespace {

struct Decoded {
  std::vector<float> logits;
  std::vector<std::string> findings;  // of the validation layer
};

Decoded decode(const std::string& barriers, std::initializer_list<uint32_t> batch_sizes) {
  Decoded decoded;
  VulkanOptions options{.settings = {{"barriers", barriers}}};
  if (has_validation_layer())
    options.on_validation = [&](std::string_view message) { decoded.findings.emplace_back(message); };
  const std::unique_ptr<Backend> gpu = make_vulkan_backend(0, options);
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid);
  const std::unique_ptr<Program> program =
      gpu->load(plan, {.capacity = {.rows = std::max(batch_sizes), .context = kPageTokens}});
  const std::vector<uint32_t> pages{0};
  uint32_t position = 0;
  for (const uint32_t rows : batch_sizes) {
    program->run({.tokens = random_tokens(rows, position + 1),
                  .spans = {{.rows = rows, .position = position, .pages = pages}},
                  .outputs = {{.row = rows - 1}}});
    position += rows;
    const std::vector<float> logits = read_rows(*program, plan.logits, 0, 1);
    decoded.logits.insert(decoded.logits.end(), logits.begin(), logits.end());
  }
  return decoded;
}

TEST(Barriers, LightOnesGiveTheSameLogits) {
  const Decoded full = decode("full", {1, 1, 1});
  const Decoded light = decode("light", {1, 1, 1});
  EXPECT_LT(worst_row_error(light.logits, full.logits, kSmallVocabulary), 1e-5);
  EXPECT_EQ(full.findings, std::vector<std::string>());
  // The layer's check of synchronisation does not look at fences inside shaders. Its other checks must pass.
  for (const std::string& finding : light.findings) {
    EXPECT_TRUE(finding.find("AFTER_WRITE hazard") != std::string::npos) << finding;
  }
}

}  // namespace
}  // namespace ridge::test
