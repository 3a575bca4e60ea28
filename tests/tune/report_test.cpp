// The doctor's report, and the model that it makes.

#include <gtest/gtest.h>

#include "lab/device_report.h"
#include "support/fake_gpu.h"

namespace ridge::test {
namespace {

class Report : public testing::Test {
 protected:
  Report() {
    gpu_.table.resize(2);
    settings_.tune = [this](const Plan& plan, const LoadOptions& options) {
      return tune(gpu_, plan, options, {.effort = {{1}, 64, 3, 1, 2}});
    };
  }

  FakeGpu gpu_;
  ReportSettings settings_;
};

TEST_F(Report, ChecksEveryVariantOfEveryOpAndThenMeasures) {
  gpu_.variant("vector_b").fault = Fault::Wrong;
  gpu_.variant("vector_b").faulty_columns = 768;  // the gated projection
  const DeviceReport report = make_device_report(gpu_, settings_);
  for (const char* op : {"project", "attention", "delta", "experts", "sparse"}) {
    EXPECT_EQ(report.checks.at(op).at("vector"), "") << op;
    EXPECT_EQ(report.checks.at(op).at("vector_b").starts_with("is off by"), op == std::string("project")) << op;
  }
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings[0].id, "variant-rejected");
  ASSERT_EQ(report.speeds.size(), 2U);
  EXPECT_TRUE(report.speeds[0].test.starts_with("pp") && report.speeds[1].test.starts_with("tg"));
}

TEST_F(Report, ALostDeviceIsAFinding) {
  gpu_.variant("vector").fault = Fault::LosesDevice;
  const DeviceReport report = make_device_report(gpu_, settings_);
  EXPECT_EQ(report.findings.at(0).id, "report-incomplete");
  EXPECT_NE(report.findings[0].what.text(plain_name).find("=vector"), std::string::npos);
}

TEST(SampleModel, HasTheWeightsOfThe9BAndShrinksInProportion) {
  const auto weights = [](SampleSize size) {
    const SampleModel model(size);
    double operations = 0;
    for (const Op& op : model.plan().ops) operations += weight_work(op, 1).operations;
    return operations / 2;
  };
  // Of its 8.95 billion, the embedding's 1.02 billion are not multiplied.
  EXPECT_NEAR(weights({}), 7.93e9, 0.01e9);
  EXPECT_NEAR(weights({.layers = 8}), weights({}) / 4, 1e6);
  double last = weights({});
  for (SampleSize size; size.shrink(); last = weights(size)) EXPECT_LT(weights(size), last);
  EXPECT_LT(last, 6e6);
}

}  // namespace
}  // namespace ridge::test
