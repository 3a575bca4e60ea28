// Models come and go in one process, and leave nothing behind.

#include "runtime/loaded_model.h"

#include <gtest/gtest.h>
#include <malloc.h>

#include <array>
#include <fstream>
#include <set>

#include "runtime/state_identity.h"
#include "runtime/tiny_files.h"
#include "support/scratch_folder.h"

namespace ridge::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Tokens = std::vector<uint32_t>;
using Api = DeviceChoice::Api;

constexpr std::array kKinds{Tiny::Dense, Tiny::Experts, Tiny::Hybrid};

// What the process holds.
struct Footprint {
  int64_t heap_bytes = 0;  // the software driver's device memory too
  int64_t mapped_models = 0;
  int64_t threads = 0;
  int64_t descriptors = 0;

  static Footprint now() {
    const auto entries = [](const char* folder) { return std::distance(fs::directory_iterator(folder), {}); };
#if __GLIBC_PREREQ(2, 33)
    const auto heap = mallinfo2();
#else
    const auto heap = mallinfo();
#endif
    Footprint found{static_cast<int64_t>(heap.uordblks) + static_cast<int64_t>(heap.hblkhd), 0,
                    entries("/proc/self/task"), entries("/proc/self/fd")};
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) found.mapped_models += line.ends_with(".gguf");
    return found;
  }

  Footprint operator-(const Footprint& earlier) const {
    return {heap_bytes - earlier.heap_bytes, mapped_models - earlier.mapped_models, threads - earlier.threads,
            descriptors - earlier.descriptors};
  }
};

Outcome await_outcome(Reply& reply) {
  for (;;) {
    if (Update update = reply.take(1s); update.outcome) return std::move(*update.outcome);
  }
}

class LoadedModelTest : public testing::TestWithParam<Api> {
 protected:
  LoadedModelTest() {
    for (const Tiny kind : kKinds) write_tiny_model(path_of(kind), kind);
  }

  fs::path path_of(Tiny kind) const { return scratch_.path / format_text("{}.gguf", static_cast<int>(kind)); }

  std::shared_ptr<LoadedModel> load(Tiny kind, const Observer& observer = {}) const {
    const ManyClients clients{.parallel = 2,
                              .cache = CacheSpace({.folder = fs::path(path_of(kind)).replace_extension("state")})};
    ModelSettings settings;
    settings.load.device.choice = {GetParam()};
    settings.load.device.threads = 2;
    settings.load.rows = 4;
    settings.load.tunes = false;
    settings.drafts.speculation = Speculation();
    settings.sampling.seed = 1;
    settings.use = clients;
    return std::make_shared<LoadedModel>(OpenedModel(Checkpoint::open(path_of(kind)), {}), settings, observer);
  }

  static std::unique_ptr<Reply> ask(LoadedModel& model, uint32_t max_tokens) {
    Generator& generator = model.generator();
    const Request request{.messages = {{Role::User, "cdefg"}}, .max_tokens = max_tokens};
    return generator.generate_alone(request, generator.prepare(request));
  }

  // Loads, uses and destroys each model in turn, but for those that it puts into `kept`.
  std::vector<Tokens> round(std::vector<std::shared_ptr<LoadedModel>>* kept = nullptr) const {
    std::vector<Tokens> replies;
    for (const Tiny kind : kKinds) {
      const std::shared_ptr<LoadedModel> model = load(kind);
      replies.push_back(await_outcome(*ask(*model, 6)).tokens);
      if (kept != nullptr) kept->push_back(model);
    }
    return replies;
  }

  ScratchFolder scratch_;
};

TEST_P(LoadedModelTest, ThreeModelsTakeTurnsTwentyTimesInFlatMemory) {
  constexpr int kRounds = 20, kSettlingRounds = 3;
  const std::vector<Tokens> expected = round();
  ASSERT_EQ(std::set(expected.begin(), expected.end()).size(), kKinds.size());
  Footprint settled;
  for (int done = 1; done < kRounds; ++done) {
    if (done == kSettlingRounds) settled = Footprint::now();
    ASSERT_EQ(round(), expected);
  }
  const Footprint growth = Footprint::now() - settled;
  EXPECT_EQ(Footprint::now().mapped_models, 0);
  EXPECT_LE(growth.threads, 0);
  EXPECT_LE(growth.descriptors, 0);

  // The same measures do notice models that stay, and set the scale for the heap. A sanitizer has a heap of its own.
  std::vector<std::shared_ptr<LoadedModel>> kept;
  const Footprint before = Footprint::now();
  round(&kept);
  const Footprint held = Footprint::now() - before;
  EXPECT_GE(held.mapped_models, 3);
  EXPECT_GE(held.threads, 3);
  EXPECT_GE(held.descriptors, 3);
  EXPECT_LE(growth.heap_bytes, held.heap_bytes / 10) << "51 loads may not leave a tenth of what three models hold";
  EXPECT_LE(growth.heap_bytes, 2 << 20) << "the software driver itself leaks a few kilobytes a load";
  RecordProperty("heap_growth", std::to_string(growth.heap_bytes));
  RecordProperty("heap_held", std::to_string(held.heap_bytes));
}

INSTANTIATE_TEST_SUITE_P(, LoadedModelTest, testing::Values(Api::Cpu, Api::Vulkan),
                         [](const auto& given) { return given.param == Api::Cpu ? "cpu" : "vulkan"; });

class CpuLoadedModelTest : public LoadedModelTest {};
INSTANTIATE_TEST_SUITE_P(, CpuLoadedModelTest, testing::Values(Api::Cpu));

TEST_P(CpuLoadedModelTest, RepliesAndPlacesMayOutliveTheirModel) {
  std::shared_ptr<LoadedModel> model = load(Tiny::Hybrid);
  const std::shared_ptr<QueuePlace> unused = model->generator().reserve();
  const std::unique_ptr<Reply> reply = ask(*model, UINT32_MAX);
  model.reset();
  const std::optional<Outcome> outcome = reply->take(0ms).outcome;
  ASSERT_TRUE(outcome);
  EXPECT_TRUE(outcome->reason == Outcome::Reason::Cancelled || outcome->reason == Outcome::Reason::ContextFull);
}

TEST_P(CpuLoadedModelTest, AModelThatComesBackFindsItsState) {
  for (const uint32_t cached : {0, 6}) {
    const std::shared_ptr<LoadedModel> model = load(Tiny::Dense);
    const Outcome outcome = await_outcome(*ask(*model, 1));
    EXPECT_EQ(std::pair(outcome.report.cached_tokens, outcome.read_tokens), std::pair(cached, 7 - cached));
  }
}

TEST_P(CpuLoadedModelTest, ACancelledLoadTakesNothing) {
  const Footprint before = Footprint::now();
  for (int questions = 0; questions < 2; ++questions) {
    int asked = 0;
    EXPECT_THROW(load(Tiny::Hybrid, {.cancelled = [&] { return asked++ == questions; }}), Interrupted);
  }
  const Footprint growth = Footprint::now() - before;
  EXPECT_EQ(std::tuple(growth.mapped_models, growth.descriptors), std::tuple(0, 0));
}

TEST(StateIdentity, DiffersWithEachBackEndsLayoutButKeepsThatOfTheFirstRelease) {
  const Digest start = Digest().then("model");
  const auto identity = [&](const std::vector<std::string>& layouts) { return with_layouts(start, layouts); };
  EXPECT_EQ(identity({"cpu 1"}), start);
  EXPECT_EQ(identity({"vulkan 1", "cpu 1"}), start);
  const std::set<Digest> distinct{start, identity({"vulkan 2"}), identity({"hip 1"}), identity({"vulkan 1", "cpu 2"}),
                                  identity({"cpu 2"})};
  EXPECT_EQ(distinct.size(), 5);
}

}  // namespace
}  // namespace ridge::test
