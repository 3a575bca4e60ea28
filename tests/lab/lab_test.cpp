#include <gtest/gtest.h>

#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "engine/memory_plan.h"
#include "lab/bench.h"
#include "lab/profile.h"
#include "lab/token_list.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Tokens = std::vector<uint32_t>;

TEST(TokenList, TakesListsAsProgramsPrintThem) {
  for (const char* list :
       {"1 20 3", "1\r\n20\r\n3\r\n", "[1, 20, 3]", "1;20;3", R"("1","20","3")", "\t01\t20\t3\n\n", "[[ 1 20\n  3]]"}) {
    EXPECT_EQ(parse_token_list(list, "list", 21), (Tokens{1, 20, 3})) << list;
  }
}

TEST(TokenList, RefusesAllElse) {
  for (const char* list : {"1 -2", "1.0", "1e1", "0x1", "1 ... 3", "id\n1", "21", "4294967297"}) {
    EXPECT_THROW(parse_token_list(list, "list", 21), InputError) << list;
  }
}

// Passes everything on to the reference, and notes each step as "position+rows", with a "!" if it draws a token.
class Recorder final : public Backend {
 public:
  DeviceInfo device() const override { return inner_->device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return inner_->variants(op); }
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return inner_->memory_need(plan, options);
  }
  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::make_unique<Recording>(inner_->load(plan, options), steps);
  }

  std::string steps;

 private:
  struct Recording final : BlockingProgram {
    Recording(std::unique_ptr<Program> program, std::string& log) : inner(std::move(program)), steps(log) {}

    std::vector<Candidates> execute(const Batch& batch) override {
      steps += format_text(" {}+{}{}", batch.spans[0].position, batch.spans[0].rows, batch.outputs.empty() ? "" : "!");
      return inner->run(batch);
    }
    std::vector<KernelTime> run_timed(const Batch& batch) override { return inner->run_timed(batch); }
    void read(Slice slice, uint32_t row, std::span<float> values) override { inner->read(slice, row, values); }
    void write(Slice slice, uint32_t row, std::span<const float> values) override { inner->write(slice, row, values); }
    void copy_slot(uint32_t from, uint32_t to) override { inner->copy_slot(from, to); }
    void copy_page(uint32_t from, uint32_t to) override { inner->copy_page(from, to); }
    size_t state_bytes(StatePart part) const override { return inner->state_bytes(part); }
    void read_state(StatePart part, uint32_t index, std::byte* bytes) override {
      inner->read_state(part, index, bytes);
    }
    void write_state(StatePart part, uint32_t index, const std::byte* bytes) override {
      inner->write_state(part, index, bytes);
    }
    void poison() override { inner->poison(); }

    std::unique_ptr<Program> inner;
    std::string& steps;
  };

  std::unique_ptr<Backend> inner_ = make_reference_backend();
};

TEST(Bench, EachRepetitionDoesTheWholeTestAtItsDepth) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid);
  const BenchSettings settings{.prompts = {20}, .generations = {2}, .depths = {70, 0}, .repetitions = 2};
  Recorder recorder;
  Engine engine(recorder, plan,
                plan_memory(recorder, plan, {.context = {settings.context()}, .rows = {16}, .snapshots = 1}));
  const std::vector<std::pair<std::string, std::string>> expected{{"pp20", " 70+16 86+4! 70+16 86+4!"},
                                                                  {"tg2", " 70+1! 71+1! 70+1! 71+1!"},
                                                                  {"pp20", " 0+16 16+4! 0+16 16+4!"},
                                                                  {"tg2", " 0+1! 1+1! 0+1! 1+1!"}};
  size_t reported = 0;
  bench(engine, settings, {}, [&](const BenchResult& result) {
    const auto& [test, steps] = expected.at(reported++);
    EXPECT_EQ(result.test, test);
    EXPECT_TRUE(recorder.steps.ends_with(steps)) << steps;
  });
  EXPECT_EQ(reported, expected.size());
}

TEST(Bench, CountsTheBytesThatADecodeStepReads) {
  const uint64_t rows = (64 + 32 + 32) + 64 + (64 + 64) + 64 + kSmallVocabulary;
  EXPECT_EQ(bytes_read_per_token(SmallModel::plan(SmallModel::Kind::Attention), 10),
            rows * kSmallWidth * sizeof(float) + 10 * 2 * 32 * sizeof(uint16_t));
}

TEST(Profile, SumsLikeOpsAndRatesTheSlowestKernel) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Attention);
  // Ops 3 and 5 are both 64 by 64 and added; op 7 is the head, which sees one row.
  const auto run = [](double unit) {
    return std::vector<KernelTime>{{3, "v", "quantise", unit},
                                   {3, "v", "product", 2 * unit},
                                   {5, "v", "quantise", unit},
                                   {5, "v", "product", 6 * unit},
                                   {7, "v", "product", unit}};
  };
  const std::vector<ProfileRow> rows = sum_kernels(plan, 10, std::vector{run(50), run(1), run(0.5)});
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0].shape + " " + rows[0].kernel, "64 -> 64 F32, added product");
  EXPECT_EQ(rows[0].count, 2);
  EXPECT_EQ(rows[0].seconds, 8);
  EXPECT_DOUBLE_EQ(*rows[0].gigabytes_per_second, 2 * 64 * 64 * 4 / 8e9);
  EXPECT_DOUBLE_EQ(*rows[0].teraops_per_second, 2 * 2 * 10 * 64 * 64 / 8e12);
  EXPECT_FALSE(rows[1].gigabytes_per_second);
  EXPECT_DOUBLE_EQ(*rows[2].teraops_per_second, 2 * 64 * kSmallVocabulary / 1e12);
}

}  // namespace
}  // namespace ridge::test
