// Tuning that a signal ends.

#include <atomic>
#include <csignal>

#include "tune/tuner_fixture.h"

namespace ridge::test {
namespace {

TEST_F(Tuner, AProcessKilledTwiceInsideAVariantStartsNextTimeWithoutIt) {
  use_one_projection();
  gpu_.variant("tiles").fault = Fault::RaisesSignal;
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(choices(start()), without_tiles_);
  EXPECT_EQ(choices(start(Scope::Everything)), without_tiles_);
  EXPECT_TRUE(diagnosis().starts_with("variant-fatal: project=tiles ")) << diagnosis();
  gpu_.variant("tiles").fault = Fault::None;
  EXPECT_EQ(choices(start(Scope::Afresh)), usual_);
}

TEST_F(Tuner, BeingToldToStopBansNothingHoweverOften) {
  use_one_projection();
  for (const Fault moment : {Fault::RaisesSignal, Fault::KillsCompiler}) {
    for (const int signal : {SIGTERM, SIGTERM, SIGHUP, SIGHUP, SIGINT, SIGINT, SIGPIPE, SIGPIPE}) {
      gpu_.variant("tiles").fault = moment;
      gpu_.variant("tiles").signal = signal;
      EXPECT_EXIT((std::signal(signal, SIG_DFL), start()), testing::KilledBySignal(signal), "");
    }
  }
  gpu_.variant("tiles").fault = Fault::None;
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_EQ(diagnosis(), "");
}

TEST_F(Tuner, ASignalThatIsIgnoredOrHandledStaysSo) {
  use_one_projection();
  gpu_.variant("tiles").fault = Fault::RaisesSignal;
  gpu_.variant("tiles").signal = SIGHUP;
  static std::atomic<bool> handled = false;
  const auto before = std::signal(SIGHUP, SIG_IGN);
  EXPECT_EQ(choices(start()), usual_);
  EXPECT_EQ(std::signal(SIGHUP, [](int) { handled = true; }), SIG_IGN);
  EXPECT_EQ(choices(start(Scope::Everything)), usual_);
  EXPECT_TRUE(handled);
  std::signal(SIGHUP, before);
}

TEST_F(Tuner, AVariantThatKillsTheCompilerIsFoundByTheSecondDeath) {
  use_one_projection();
  gpu_.variant("tiles").fault = Fault::KillsCompiler;
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(choices(start()), without_tiles_);
}

TEST_F(Tuner, ACompilerThatCrashesWhileAVariantRunsGetsTheBlame) {
  gpu_.kind = DeviceKind::DiscreteGpu;
  plan_ = plan_.subset(
      [&](uint32_t op) { return Names{"attention", "delta"}.contains(std::string(op_name(plan_.ops[op]))); });
  const auto is_fatal = [](const CompileRequest& request) {
    return request.options.forced_variants.begin()->first == "delta" &&
           request.options.forced_variants.begin()->second == "plain";
  };
  // The first crash comes inside a variant of attention, while the delta rule compiles.
  gpu_.on_compile = [&](const CompileRequest& request) {
    if (is_fatal(request)) std::atomic_flag().wait(false);
  };
  gpu_.variant("tiles").fault = Fault::RaisesSignal;
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  gpu_.variant("tiles").fault = Fault::None;
  gpu_.on_compile = [&](const CompileRequest& request) {
    if (is_fatal(request)) std::raise(SIGKILL);
  };
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(start().record.fatal, Names{"delta=plain"});
}

TEST_F(DeviceTuner, AValueThatFailsOrCrashesLeavesTheBaseline) {
  offer(mode_, [](FakeGpu& /*other*/) { std::raise(SIGKILL); });
  EXPECT_EXIT(start(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(tuned(Scope::Missing), usual_mode_);
  offer(mode_, [](FakeGpu& /*other*/) { throw OutOfMemory("no room"); });
  EXPECT_EQ(tuned(), usual_mode_);
}

}  // namespace
}  // namespace ridge::test
