// KV modes, lowered limits and layers on the CPU, on running back ends.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/half.h"
#include "engine/engine.h"
#include "engine/memory_plan.h"
#include "graph/kv_modes.h"
#include "support/backends.h"
#include "support/joined_backend.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Floats = std::vector<float>;

constexpr uint32_t kRows = 48;
const Workload kWorkload{
    .context = {192, true}, .rows = {kRows, true}, .snapshots = 1, .outputs = kRows, .precision = Precision::Exact};

// A software driver compiles these kernels soonest; other back ends have no such names.
LoadOptions quick_options(const Backend& backend, const Plan& plan) {
  LoadOptions options = plan_memory(backend, plan, kWorkload);
  options.forced_variants = {{"project", "vec_f32_4"}, {"attention", "plain_16"}};
  return options;
}

double mean_kl(const Floats& expected, const Floats& ours) {
  const auto log_total = [](const float* row) {
    return std::log(
        std::accumulate(row, row + kSmallVocabulary, 0.0, [](double sum, double x) { return sum + std::exp(x); }));
  };
  double sum = 0;
  for (size_t start = 0; start < ours.size(); start += kSmallVocabulary) {
    const double p_total = log_total(&expected[start]);
    const double q_total = log_total(&ours[start]);
    for (size_t i = start; i < start + kSmallVocabulary; ++i) {
      sum += std::exp(expected[i] - p_total) * (expected[i] - p_total - ours[i] + q_total);
    }
  }
  return sum * kSmallVocabulary / ours.size();
}

// Feeds steps of these widths, and returns every position's logits.
Floats read(Engine& engine, Sequence& sequence, const std::vector<uint32_t>& widths) {
  const std::vector<uint32_t> tokens = random_tokens(kWorkload.context.size, 1);
  Floats logits;
  for (const uint32_t width : widths) {
    Feed feed{sequence, std::span(tokens).subspan(sequence.length(), width)};
    for (uint32_t row = 0; row < width; ++row) feed.outputs.push_back({row});
    engine.step(feed);
    logits.resize(logits.size() + size_t{width} * kSmallVocabulary);
    engine.read_logits(0, std::span(logits).last(size_t{width} * kSmallVocabulary));
  }
  return logits;
}

Floats read(Backend& backend, const Plan& plan, const std::vector<uint32_t>& widths) {
  Engine engine(backend, plan, quick_options(backend, plan));
  Sequence sequence = engine.new_sequence();
  return read(engine, sequence, widths);
}

// One attention op of two cache heads, on inputs that the test writes.
struct BareAttention {
  explicit BareAttention(KvMode mode, uint32_t head_size = 64) {
    PlanBuilder builder;
    op = {builder.input(4 * head_size), builder.input(2 * head_size), builder.input(2 * head_size), 4, 2, head_size};
    op.output = builder.attend(op);
    plan = with_kv_mode(std::move(builder).finish(), mode);
  }

  static Floats inputs(Slice slice, uint32_t rows) {
    std::mt19937 random(slice.buffer);
    Floats values(size_t{rows} * slice.width);
    for (float& value : values) value = static_cast<float>(random() % 2001) / 500 - 2;
    return values;
  }

  // The results for `tokens` tokens, read in steps of at most `width`. A row's inputs depend only on its position.
  Floats run(Program& program, uint32_t tokens, uint32_t width) const {
    std::vector<uint32_t> pages(tokens / kPageTokens + 1);
    std::iota(pages.begin(), pages.end(), 0);
    Floats results(size_t{tokens} * op.output.width);
    for (uint32_t position = 0; position < tokens; position += width) {
      const uint32_t rows = std::min(width, tokens - position);
      for (const Slice slice : {op.query, op.key, op.value}) {
        program.write(slice, 0,
                      std::span<const float>(inputs(slice, tokens))
                          .subspan(size_t{position} * slice.width, size_t{rows} * slice.width));
      }
      program.run({std::vector<uint32_t>(rows), {{rows, position, 0, pages}}});
      program.read(op.output, 0,
                   std::span(results).subspan(size_t{position} * op.output.width, size_t{rows} * op.output.width));
    }
    return results;
  }

  Attention op;
  Plan plan;
};

std::vector<uint16_t> saved_page(Program& program, uint32_t page) {
  std::vector<uint16_t> units(program.state_bytes(StatePart::Page) / sizeof(uint16_t));
  program.read_state(StatePart::Page, page, reinterpret_cast<std::byte*>(units.data()));
  return units;
}

double largest_difference(const Floats& a, const Floats& b) {
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i)
    largest = std::isnan(a[i] - b[i]) ? INFINITY : std::max<double>(largest, std::abs(a[i] - b[i]));
  return largest;
}

class KvModes : public BackendTest {};

TEST_P(KvModes, PrefillAgreesWithDecodingThroughTwoTurns) {
  const std::vector<uint32_t> turns{kRows, 22, 1, 1, 1, 40, 1};
  const std::vector<uint32_t> steps(std::reduce(turns.begin(), turns.end()), 1);
  const Plan f16 = SmallModel::plan(SmallModel::Kind::Attention);
  const Floats exact = read(*backend_, f16, steps);
  double finer_kl = 0;
  for (const KvModeInfo& mode : kv_modes().subspan(1)) {
    SCOPED_TRACE(mode.name);
    const Plan plan = with_kv_mode(f16, mode.mode);
    const Floats stepped = read(*backend_, plan, steps);
    const Floats batched = read(*backend_, plan, turns);
    const double own_kl = mean_kl(exact, stepped);
    EXPECT_GT(own_kl, std::exchange(finer_kl, own_kl));
    auto end = batched.begin();
    for (const uint32_t width : turns) {
      const auto begin = std::exchange(end, end + ptrdiff_t{width} * kSmallVocabulary);
      EXPECT_LT(mean_kl(Floats(stepped.begin() + (begin - batched.begin()), stepped.end()), Floats(begin, end)),
                own_kl);
    }
  }
}

TEST_P(KvModes, ABrokenKeyOrValueShowsInTheResult) {
  for (const KvMode mode : {KvMode::Q8, KvMode::Asym3}) {
    const BareAttention bare(mode);
    const auto program = backend_->load(bare.plan, {{.rows = 1}});
    for (const Slice broken : {bare.op.key, bare.op.value}) {
      bare.run(*program, 1, 1);
      program->write({broken.buffer, 4, 4}, 0, Floats{1, NAN, 1, 1});
      program->run({{0}, {{1, 0, 0, std::array{0U}}}});
      Floats result(bare.op.output.width);
      program->read(bare.op.output, 0, result);
      EXPECT_TRUE(std::isnan(result[5]));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, KvModes, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());

TEST(KvModeChoice, IsRefusedForOddHeadsAndTunedApart) {
  EXPECT_THROW(BareAttention(KvMode::Q8, 72), InputError);
  EXPECT_EQ(op_shape(BareAttention(KvMode::F16).plan.ops[0]), "4 heads of 64 on 2");
  EXPECT_EQ(op_shape(BareAttention(KvMode::Asym3).plan.ops[0]), "4 heads of 64 on 2, asym3");
}

// Pages of this layout are on users' disks.
TEST(SavedPages, KeepTheirLayoutInF16) {
  const BareAttention bare(KvMode::F16);
  const Floats keys = BareAttention::inputs(bare.op.key, 64);
  const Floats values = BareAttention::inputs(bare.op.value, 64);
  std::vector<uint16_t> on_cpu(2 * keys.size());
  std::vector<uint16_t> on_gpu(2 * keys.size());
  for (size_t at = 0; at < keys.size(); ++at) {
    const size_t token = at / 128;
    const size_t head = at / 64 % 2;
    const size_t i = at % 64;
    on_cpu[head * 8192 + i * 64 + token] = on_gpu[head * 4096 + token * 64 + i] = float_to_half(keys[at]);
    on_cpu[head * 8192 + 4096 + token * 64 + i] = on_gpu[8192 + head * 4096 + token / 32 * 2048 + i * 32 + token % 32] =
        float_to_half(values[at]);
  }
  for (const bool gpu : {false, true}) {
    const auto backend = gpu ? make_validated_vulkan() : make_cpu_backend(1);
    const auto program = backend->load(bare.plan, {{.rows = 64, .context = 64}});
    bare.run(*program, 64, 64);
    EXPECT_TRUE(saved_page(*program, 0) == (gpu ? on_gpu : on_cpu));
  }
}

class Limits : public testing::Test {
 protected:
  static constexpr uint32_t kTokens = 400;
  static constexpr uint32_t kPages = 2048;

  static std::unique_ptr<Backend> gpu_with(VulkanOptions options, const gpu::BackendOptions& common = {}) {
    return make_vulkan_backend(0, validated(std::move(options)), common);
  }
};

TEST_F(Limits, ACacheBeyondTheBufferLimitIsShardedAndSavedAlike) {
  const BareAttention bare(KvMode::Asym3);
  const LoadOptions options{{.rows = 200, .context = kTokens, .pages = kPages}};
  const auto usual = gpu_with({});
  const auto narrow = gpu_with({.largest_buffer = kPages * kPageTokens * 68});  // the values of one head
  ASSERT_TRUE(narrow->memory_need(bare.plan, options).within_limits);
  const auto whole = usual->load(bare.plan, options);
  const auto sharded = narrow->load(bare.plan, options);
  EXPECT_LT(largest_difference(bare.run(*whole, kTokens, 200), bare.run(*sharded, kTokens, 200)), 2e-3);
  EXPECT_TRUE(saved_page(*whole, 3) == saved_page(*sharded, 3));
}

TEST_F(Limits, BatchesNarrowToTheWorkgroupLimit) {
  const BareAttention bare(KvMode::F16);
  const Workload workload{.context = {kTokens, true}};
  std::vector<Floats> results;
  for (const uint32_t limit : {UINT32_MAX, 300U}) {
    const auto gpu = gpu_with({.most_workgroups = limit});
    const LoadOptions options = plan_memory(*gpu, bare.plan, workload);
    EXPECT_EQ(options.capacity.rows, limit == 300 ? 256 : kTokens);
    results.push_back(bare.run(*gpu->load(bare.plan, options), kTokens, options.capacity.rows));
  }
  EXPECT_LT(largest_difference(results[0], results[1]), 2e-3);
}

TEST_F(Limits, AttentionInPassesGivesTheSameBits) {
  const BareAttention bare(KvMode::F16);
  const auto patient = gpu_with({}, {.submission_seconds = 1e6});
  for (const char* variant : {"flash_32x2", "plain_16"}) {
    // The first run is cut by a guess at the GPU's speed, which gives this one four passes.
    const auto hasty = gpu_with({}, {.submission_seconds = 6e-5});
    const LoadOptions options{
        {.rows = kTokens, .context = kTokens, .pages = 7}, Precision::Exact, {{"attention", variant}}};
    const auto in_passes = hasty->load(bare.plan, options);
    in_passes->poison();
    EXPECT_TRUE(bare.run(*in_passes, kTokens, kTokens) ==
                bare.run(*patient->load(bare.plan, options), kTokens, kTokens));
  }
}

TEST(LayerSplit, GivesTheWholeModelsLogitsAcrossSnapshotsAndSavedState) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid);
  const auto cpu = make_cpu_backend(1);
  const auto gpu = make_validated_vulkan();
  const Floats whole = read(*cpu, plan, {kRows, 22, 1, 1});
  const Floats tail(whole.end() - 2 * ptrdiff_t{kSmallVocabulary}, whole.end());
  ASSERT_EQ(plan.layers.size(), 2U);
  for (const uint32_t gpu_layers : {0, 1}) {
    SCOPED_TRACE(gpu_layers);
    const auto joined = join_backends(*cpu, *gpu, gpu_layers);
    const LoadOptions options = quick_options(*joined, plan);
    EXPECT_LT(joined->memory_need(plan, options).weights, gpu->memory_need(plan, options).weights);
    Engine engine(*joined, plan, options);
    Sequence sequence = engine.new_sequence();
    EXPECT_LT(mean_kl(whole, read(engine, sequence, {kRows, 22})), 1e-5);
    const Snapshot snapshot = sequence.snapshot();
    EXPECT_LT(mean_kl(tail, read(engine, sequence, {1, 1})), 1e-5);

    Program& program = engine.store().program;
    std::vector<std::tuple<StatePart, uint32_t, std::vector<std::byte>>> saved;
    for (const StatePart part : {StatePart::Page, StatePart::Slot}) {
      for (uint32_t i = 0; i < (part == StatePart::Page ? options.capacity.pages : options.capacity.slots); ++i) {
        program.read_state(part, i, std::get<2>(saved.emplace_back(part, i, program.state_bytes(part))).data());
      }
    }
    program.poison();
    for (const auto& [part, index, bytes] : saved) program.write_state(part, index, bytes.data());
    sequence.restore(snapshot);
    EXPECT_LT(mean_kl(tail, read(engine, sequence, {1, 1})), 1e-5);

    const std::vector<KernelTime> times = engine.step_timed({sequence, std::array{1U}, {{}}});
    EXPECT_TRUE(std::ranges::is_sorted(times, {}, &KernelTime::op));
    EXPECT_EQ(times.back().op + 1, plan.ops.size());
  }
}

TEST(LayerSplit, MovesTheTunersChoicesWithTheOps) {
  const Stage stage = stage_between(SmallModel::plan(SmallModel::Kind::Hybrid), 1, kEndOfPlan);
  const LoadOptions options = stage.options({.chosen_variants = {{2, {{1, "delta"}}}, {5, {{1, "flash"}}}}});
  ASSERT_EQ(options.chosen_variants.size(), 1U);
  EXPECT_EQ(op_name(stage.plan.ops[options.chosen_variants.begin()->first]), "attention");
}

}  // namespace
}  // namespace ridge::test
