#include "tune/tuner.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/text_file.h"
#include "engine/memory_plan.h"
#include "graph/kv_modes.h"
#include "lab/doctor.h"
#include "lab/profile.h"
#include "support/fake_gpu.h"
#include "support/scratch_folder.h"
#include "support/small_drafter.h"
#include "support/small_model.h"
#include "tune/tuner_fixture.h"

namespace ridge::test {
namespace {

TEST_F(Tuner, TheFastestWinsEachRangeAndLaterStartsRunNothing) {
  const Tuning first = start();
  EXPECT_EQ(choices(first), usual_);
  EXPECT_EQ(first.variants.size(), plan_.ops.size() - 3);  // all but embed, gather and pick
  EXPECT_EQ(diagnosis(), "");
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_EQ(gpu_.tried, Names{});
  start(Scope::Everything);
  EXPECT_EQ(gpu_.tried.size(), gpu_.table.size());
}

TEST_F(Tuner, TheCheckHonoursInputScales) {
  use_one_projection();
  Matrix& weight = std::get<Project>(plan_.ops[0]).parts[0].weight;
  weight.input_scales = std::make_shared<std::vector<float>>(weight.columns, 3.0F);
  EXPECT_EQ(choices(start()), usual_);
}

TEST_F(Tuner, AVariantMade25TimesSlowerIsAvoidedAndNamed) {
  gpu_.variant("tiles").fixed_ms *= 25;
  gpu_.variant("tiles").ms_per_row *= 25;
  EXPECT_EQ(choices(start()), without_tiles_);
  EXPECT_EQ(diagnosis(), "variant-slow: project=tiles is 21 times slower than comparable variants\n");
}

TEST_F(Tuner, AWholeKernelThatIsSlowIsNamedToo) {
  use_one_projection();
  for (const char* name : {"tiles", "tiles_b"}) gpu_.variant(name).fixed_ms *= 100;
  EXPECT_EQ(choices(start()), Names{"vector<=8 plain<=32"});
  EXPECT_NE(diagnosis().find("variant-slow: project=tiles is"), std::string::npos);
}

TEST_F(Tuner, AWrongVariantIsNeverChosenThoughFastest) {
  for (const Fault fault : {Fault::Wrong, Fault::NotFinite, Fault::WritesNothing, Fault::IsRefused}) {
    gpu_.variant("plain") = {{"plain"}, "plain", 0.1, 0.01, fault};
    EXPECT_EQ(choices(start(Scope::Everything)), usual_);
    EXPECT_TRUE(diagnosis().starts_with("variant-rejected: project=plain ")) << diagnosis();
  }
}

TEST_F(Tuner, AVariantThatIsWrongAtOneBatchSizeIsChosenAtNone) {
  use_one_projection();
  gpu_.variant("plain") = {{"plain"}, "plain", 0.1, 0.01, Fault::Wrong, 8};
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_NE(diagnosis().find("is off by 20% at batch size 8"), std::string::npos) << diagnosis();
}

TEST_F(Tuner, OnlyTwoShapesOfProjectionAreTimedWithEveryVariant) {
  const auto fully_timed = [&] {
    return std::ranges::count_if(start(Scope::Everything).record.shapes, [](const auto& shape) {
      return shape.second.op == "project" && !shape.second.variants.back().seconds.empty();
    });
  };
  EXPECT_EQ(fully_timed(), 2);
  settings_.effort.shortlist_length = 0;
  EXPECT_EQ(fully_timed(), 5);
}

TEST_F(Tuner, AVariantThatTiesOnTheHeaviestShapeMayWinALighterOne) {
  gpu_.variant("tiles").slow_columns = kSmallVocabulary;
  gpu_.variant("tiles").slowdown = 1.25;
  // Up to 8 tokens, a variant need only come close.
  EXPECT_EQ(choices(start()), (Names{"vector<=4 tiles<=32", "vector<=4 tiles_b<=8 tiles<=32"}));
  gpu_.variant("tiles_b") = {{"tiles_b"}, "tiles", 6.15, 0.1};
  EXPECT_EQ(choices(start(Scope::Everything)), (Names{"vector<=4 tiles<=32", "vector<=4 tiles_b<=32"}));
}

TEST_F(Tuner, TilesThatAreFarBehindUntilEveryExpertIsUsedStillWin) {
  plan_ = SmallModel::mixture(16);
  settings_.effort.batch_sizes = {1, 2, 4, 8, 16, 32, 64, 256};
  EXPECT_EQ(choices(start()), Names{"vector<=64 tiles<=256"});
}

TEST_F(Tuner, OneDisturbedTimingEndsNoVariantsTurnButSteadyGrowthDoes) {
  use_one_projection();
  settings_.effort.batch_sizes = {1, 2, 4, 8, 16, 32, 64, 128};
  for (const uint32_t rows : {2, 4, 8, 16, 32, 64}) {
    gpu_.variant("tiles").slow_rows = rows;
    const ShapeResult result = start(Scope::Everything).record.shapes.begin()->second;
    EXPECT_EQ(result.choices.back().variant, "tiles") << rows;
    EXPECT_FALSE(std::ranges::find(result.variants, "vector", &VariantResult::name)->seconds.contains(128)) << rows;
  }
}

TEST_F(Tuner, AVariantWaitsForItsLeastBatchSizeUnlessNoOtherWorks) {
  use_one_projection();
  gpu_.variant("tiles").info.least_rows = 9;
  EXPECT_EQ(choices(start()), Names{"vector<=4 tiles_b<=8 tiles<=32"});
  for (FakeVariant& variant : gpu_.table) variant.fault = variant.info.name == "tiles" ? Fault::None : Fault::Wrong;
  EXPECT_EQ(choices(start(Scope::Everything)), Names{"tiles<=32"});
}

TEST_F(Tuner, ExpertsAreAlsoTimedInALargeBatchIfTheDeviceAllowsIt) {
  plan_ = SmallModel::mixture(16);
  settings_.effort.largest_expert_batch = 256;
  EXPECT_EQ(choices(start()), Names{"vector<=32 tiles<=256"});
  gpu_.most_rows = 200;
  EXPECT_EQ(choices(start(Scope::Everything)), Names{"vector<=32"});
}

TEST_F(Tuner, ADraftHeadIsTunedWithItsModel) {
  plan_ = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  const Tuning tuning = start();
  EXPECT_EQ(choices(tuning), usual_);
  for (uint32_t op = plan_.draft.first; op < plan_.draft.end; ++op) {
    const std::string_view name = op_name(plan_.ops[op]);
    EXPECT_EQ(tuning.variants.contains(op), name == "project" || name == "attention") << name;
  }
}

TEST_F(Tuner, ABlockDrafterIsTunedWithItsModel) {
  for (const auto kind : {SmallDrafter::Kind::DFlash, SmallDrafter::Kind::DSpark}) {
    plan_ = SmallDrafter::add_to(SmallModel::plan(SmallModel::Kind::Hybrid, true), kind);
    const Tuning tuning = start();
    for (uint32_t op = plan_.end_of_layers(); op < plan_.start_of_head(); ++op) {
      const Attention* attention = attention_of(plan_.ops[op]);
      const bool multiplies = op_name(plan_.ops[op]) == "project" || (attention != nullptr && attention->has_queries());
      EXPECT_EQ(tuning.variants.contains(op), multiplies) << op;
    }
  }
}

TEST_F(Tuner, AHeadsProjectionsMayReadDifferentWidths) {
  const Matrix up = std::get<Project>(plan_.head()[1]).parts[0].weight;
  Matrix down = up;
  std::swap(down.rows, down.columns);
  PlanBuilder builder;
  const Slice wide = builder.project(builder.gather(builder.input(up.columns)), {}, {{up}})[0];
  builder.pick(builder.project(wide, {}, {{down}})[0]);
  plan_ = std::move(builder).finish();

  const std::vector groups{Group{1}, Group{2}};
  const Trial trial(plan_, groups, 0);
  for (size_t group = 0; group < groups.size(); ++group) {
    const auto& op = std::get<Project>(trial.plan().ops[trial.members(group)[0]]);
    EXPECT_EQ(op.input.width, op.parts[0].weight.columns);
  }
  EXPECT_EQ(choices(start()), usual_);
}

TEST_F(Tuner, AKeyThatRoundsTheOtherWayRejectsNoVariant) {
  PlanBuilder builder;
  builder.attend({builder.input(32), builder.input(32), builder.input(32), 1, 1, 32});
  const Plan plain = std::move(builder).finish();
  for (FakeVariant& variant : gpu_.table) variant.fault = Fault::RoundsAKeyTheOtherWay;
  gpu_.variant("tiles").fault = Fault::Wrong;
  plan_ = with_kv_mode(plain, KvMode::Asym2);
  EXPECT_EQ(choices(start()), without_tiles_);
  plan_ = plain;
  EXPECT_THROW(start(), Error);
}

TEST_F(Tuner, AVariantThatIsWrongOnlyPastTheWindowIsNeverChosen) {
  settings_.effort.depth = 400;
  gpu_.variant("tiles").fault = Fault::Wrong;
  // The ring of the last is longer than the trial.
  for (const uint32_t window : {20, 128, 300, 450}) {
    PlanBuilder builder;
    Attention op{builder.input(32), builder.input(32), builder.input(32), 1, 1, 32};
    op.window = window;
    builder.attend(op);
    plan_ = std::move(builder).finish();
    gpu_.variant("tiles").faulty_depth = window + kPageTokens;
    EXPECT_EQ(choices(start()), without_tiles_) << window;
  }
}

TEST_F(Tuner, SparseAttentionIsCheckedAndTimed) {
  PlanBuilder builder;
  const uint32_t inputs = builder.input(160).buffer;
  const Norm norm{std::vector<float>(32, 1), 1e-6F};
  const Attention heads{{inputs, 0, 64}, {inputs, 64, 32}, {inputs, 96, 32}, 1, 1, 32, true, norm, norm};
  builder.attend_sparsely({heads, {inputs, 128, 32}, {inputs, 0, 32}, norm, norm, 8});
  plan_ = std::move(builder).finish();
  gpu_.variant("plain") = {{"plain"}, "plain", 0.1, 0.01, Fault::WritesNothing};
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_TRUE(gpu_.tried.contains("plain"));
}

TEST_F(Tuner, AWinnerThatIsSlowOnlyInAnotherShapeIsNotChosenThere) {
  gpu_.variant("tiles").slow_columns = std::get<Project>(plan_.head()[1]).output.width;
  EXPECT_EQ(choices(start()), (Names{*usual_.begin(), *without_tiles_.begin()}));
}

TEST_F(Tuner, AShortlistedVariantThatIsWrongOnlyInAnotherShapeIsNotChosenThere) {
  gpu_.variant("tiles").fault = Fault::Wrong;
  gpu_.variant("tiles").faulty_columns = kSmallVocabulary;
  const Tuning tuning = start();
  for (const auto& [op, ranges] : tuning.variants) {
    EXPECT_EQ(ranges.back().variant, op >= plan_.trunk().size() ? "tiles_b" : "tiles");
  }
}

TEST_F(Tuner, ADeviceWithoutACorrectVariantIsRefused) {
  for (FakeVariant& variant : gpu_.table) variant.fault = Fault::Wrong;
  EXPECT_THROW(start(), Error);
}

TEST_F(Tuner, OnlyEligibleVariantsRun) {
  gpu_.variant("tiles").info = {"tiles", Precision::Fast, true};  // the model's weights are too fine to round
  gpu_.variant("vector").info.precision = Precision::Fast;
  EXPECT_EQ(choices(start()), without_tiles_);
  options_.precision = Precision::Exact;
  EXPECT_EQ(choices(start()), Names{"vector_b<=4 tiles_b<=32"});
  EXPECT_EQ(gpu_.tried, (Names{"vector_b", "tiles_b", "plain"}));
}

TEST_F(Tuner, ADeathAlsoVoidsEarlierChoicesOfThatVariant) {
  use_one_projection();
  start();
  gpu_.variant("tiles").fault = Fault::LosesDevice;
  EXPECT_THROW(start(Scope::Everything), Error);
  EXPECT_THROW(start(Scope::Everything), Error);
  EXPECT_EQ(choices(start()), without_tiles_);
}

TEST_F(Tuner, ResetsByAnotherProgramBanNothing) {
  use_one_projection();
  for (int reset = 0; reset < 2; ++reset) {
    gpu_.variant("tiles").fault = Fault::LosesDevice;
    EXPECT_THROW(start(Scope::Everything), Error);
    gpu_.variant("tiles").fault = Fault::None;
    EXPECT_EQ(choices(start(Scope::Everything)), usual_);
    EXPECT_EQ(diagnosis(), "");
  }
}

TEST_F(Tuner, GivingUpBlamesNoVariant) {
  use_one_projection();
  for (const int calls : {1, 2, 4, 9}) {
    settings_.progress = [left = calls](std::string_view, double) mutable {
      if (--left == 0) throw std::logic_error("given up");
    };
    EXPECT_THROW(start(), std::logic_error);
  }
  settings_.progress = [](std::string_view, double) {};
  const Record record = start().record;
  EXPECT_TRUE(record.fatal.empty() && !record.compiler_has_crashed);
}

TEST_F(Tuner, ANewDriverRetunesAndIsComparedWithTheOld) {
  use_one_projection();
  start();
  gpu_.driver = "Fake 2.0";
  gpu_.variant("tiles").fixed_ms *= 3;
  gpu_.variant("tiles").ms_per_row *= 3;
  EXPECT_EQ(choices(start()), without_tiles_);
  EXPECT_EQ(diagnosis(), "variant-regressed: project=tiles is 3.0 times slower than with Fake 1.0\n");
  gpu_.driver = "Fake 1.0";
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_EQ(gpu_.tried, Names{});
}

TEST_F(Tuner, ADamagedRecordIsReplaced) {
  use_one_projection();
  start();
  const std::string whole = read_text_file(record_file().string());
  std::string changed = whole;
  changed.replace(changed.rfind("tiles"), 5, "plain");
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() / 2), changed, std::string(999, '\0')}) {
    folder_.write(record_file(), damaged);
    EXPECT_EQ(choices(start()), usual_);
    EXPECT_FALSE(gpu_.tried.empty());
    EXPECT_EQ(read_text_file(record_file().string()), whole);
  }
}

TEST_F(Tuner, ARecordSurvivesBeingWrittenAndAnotherVersionIsNotRead) {
  gpu_.variant("plain").fault = Fault::Wrong;
  Record record = start().record;
  record.suspects = {"project=tiles"};
  record.device_settings = {{"queue", "graphics"}};
  std::string text = to_text(record);
  EXPECT_EQ(to_text(parse_record(text).value()), text);
  EXPECT_FALSE(parse_record(text + "choice\t64\tunknown\n"));
  EXPECT_FALSE(parse_record(text.replace(text.find("version 2"), 9, "version 1")));
}

TEST_F(Tuner, ACacheThatCannotBeWrittenOnlyCostsTime) {
  use_one_projection();
  // Permissions would not stop root.
  folder_.write("file", "");
  for (const fs::path& folder : {folder_.path / "file" / "tuning", fs::path()}) {
    std::string notes;
    settings_.folder = folder;
    settings_.note = [&](const Message& line) { notes += line.text(plain_name); };
    EXPECT_EQ(choices(start()), usual_);
    EXPECT_NE(notes.find("cannot be written"), std::string::npos);
  }
}

TEST_F(Tuner, OfTwoFirstStartsAtOnceOnlyOneMeasures) {
  use_one_projection();
  FakeGpu other;
  std::thread second;
  std::atomic<bool> second_waits = false;
  Tuning second_tuning;
  // The first goes on only when the second has found the lock taken.
  settings_.progress = [&](std::string_view stage, double) {
    if (stage.starts_with("waiting")) second_waits = true;
    if (stage != "preparing") return;
    second = std::thread([&] { second_tuning = start(other); });
    while (!second_waits) std::this_thread::yield();
  };
  EXPECT_EQ(choices(start()), usual_);
  second.join();
  EXPECT_EQ(choices(second_tuning), usual_);
  EXPECT_EQ(other.tried, Names{});
  EXPECT_TRUE(second_tuning.record.fatal.empty());
}

TEST_F(Tuner, ThePrefillBatchIsTheSmallestThatIsAsFastAsAny) {
  use_one_projection();
  settings_.effort.batch_sizes = {1, 256, 512, 1024, 2048};
  gpu_.variant("tiles") = {{"tiles"}, "tiles", 1, 0.1};
  EXPECT_EQ(start().rows, 1024);
}

TEST_F(Tuner, ARecordServesOnlyItsOwnBackEndAndKernels) {
  use_one_projection();
  start();
  for (std::string* part : {&gpu_.backend, &gpu_.kernels}) {
    *part += " 2";
    start();
    EXPECT_FALSE(gpu_.tried.empty()) << *part;
  }
}

TEST_F(Tuner, ACardTimesOneOpWhileAnotherCompiles) {
  gpu_.kind = DeviceKind::DiscreteGpu;
  std::atomic<bool> timed_others = false;
  gpu_.on_compile = [&](const CompileRequest& request) {
    if (request.options.forced_variants.contains("delta")) timed_others.wait(false);
  };
  settings_.progress = [&](std::string_view stage, double) {
    if (stage != "checking and timing attention") return;
    timed_others = true;
    timed_others.notify_all();
  };
  EXPECT_EQ(choices(start()), usual_);
}

TEST_F(DeviceTuner, AnotherValueMustBeClearlyFaster) {
  offer(mode_, [](FakeGpu& other) { other.speed = 1.02; });
  EXPECT_EQ(tuned(), usual_mode_);
  offer(mode_, [](FakeGpu& other) { other.speed = 1.2; });
  EXPECT_EQ(tuned(Scope::Missing), usual_mode_);  // as recorded
  EXPECT_EQ(tuned(), other_mode_);
}

TEST_F(DeviceTuner, AFasterValueThatChangesResultsIsNotChosen) {
  for (const uint32_t faulty_rows : {1, 8}) {
    offer(mode_, [faulty_rows](FakeGpu& other) {
      other.speed = 2;
      other.table[0].fault = Fault::Wrong;
      other.table[0].faulty_rows = faulty_rows;
    });
    EXPECT_EQ(tuned(), usual_mode_);
  }
}

TEST_F(DeviceTuner, AForcedOptionIsNeitherTimedNorOverridden) {
  offer(mode_, [](FakeGpu& /*other*/) { ADD_FAILURE() << "the device was opened"; });
  settings_.forced = usual_mode_;
  EXPECT_EQ(tuned(), DeviceSettings());
  EXPECT_EQ(choose_device_settings(gpu_, plan_, options_, usual_mode_, other_mode_), usual_mode_);
  EXPECT_EQ(choose_device_settings(gpu_, plan_, options_, {}, other_mode_), other_mode_);
  EXPECT_EQ(choose_device_settings(gpu_, plan_, options_, {}, usual_mode_), DeviceSettings());
}

TEST_F(DeviceTuner, AnOptionForOffloadingMattersOnlyWithOffloadedExperts) {
  plan_ = SmallModel::mixture(2);
  DeviceOption option = mode_;
  option.untuned = "other";
  option.affects = DeviceOption::Affects::OffloadedPrefill;
  offer(option, [](FakeGpu& other) { other.copy_wait = 0.1; });
  EXPECT_EQ(tuned(), DeviceSettings());
  EXPECT_EQ(choose_device_settings(gpu_, plan_, options_, other_mode_, other_mode_), DeviceSettings());
  gpu_.offloaded = 0.5;
  EXPECT_EQ(choose_device_settings(gpu_, plan_, options_, {}, {}), other_mode_);
  gpu_.copy_wait = 0.3;
  EXPECT_EQ(tuned(Scope::Missing), other_mode_);
  gpu_.copy_wait = 0;
  EXPECT_EQ(tuned(), usual_mode_);
}

TEST_F(Tuner, TheDoctorSeesAPrefillThatDisagreesWithDecoding) {
  for (const uint32_t faulty_rows : {kAgreementTokens - 1, 999U}) {
    gpu_.table[0].fault = Fault::Wrong;
    gpu_.table[0].faulty_rows = faulty_rows;
    Engine engine(gpu_, plan_, plan_memory(gpu_, plan_, {.context = {kAgreementTokens}, .outputs = kAgreementOutputs}));
    const Agreement agreement = compare_prefill_with_decode(engine, Precision::Exact);
    EXPECT_EQ(examine_agreement(agreement).size(), faulty_rows == 999 ? 0 : 1) << agreement.prompt_kl;
  }
}

TEST_F(Tuner, AProfileIsWithoutTheCostOfItsTimestamps) {
  Engine engine(gpu_, plan_, plan_memory(gpu_, plan_, {.context = {8}}));
  const Profile found = profile(gpu_, engine, std::vector<ProfileStep>{{8, 3}}, std::vector<uint32_t>{0}, {})[0];
  EXPECT_NEAR(*found.device_seconds, 0.009 * plan_.ops.size(), 1e-9);
  EXPECT_NEAR(found.kernel_seconds, *found.device_seconds, 1e-9);
  EXPECT_EQ(found.timeline.size(), plan_.ops.size());
}

}  // namespace
}  // namespace ridge::test
