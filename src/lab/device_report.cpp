#include "lab/device_report.h"

#include <set>

#include "base/error.h"
#include "engine/memory_plan.h"
#include "lab/doctor.h"

namespace ridge {
namespace {

bool is_real_gpu(DeviceKind kind) { return kind == DeviceKind::DiscreteGpu || kind == DeviceKind::IntegratedGpu; }

// Other devices would take too long over the whole model.
SampleSize largest_size(DeviceKind kind) {
  if (is_real_gpu(kind)) return {};
  return {SampleSize::kFewestLayers, kind == DeviceKind::Cpu ? SampleSize::kFullWidth : SampleSize::kLeastWidth};
}

BenchSettings tests_for(DeviceKind kind, SampleSize size) {
  if (is_real_gpu(kind) && size.width == SampleSize::kFullWidth) return {{512}, {128}, {0, 4096}, 3};
  return {{64}, {8}, {0}, 3};
}

Workload workload_for(const BenchSettings& tests, const ReportSettings& settings) {
  return {.context = {tests.context(), true},
          .snapshots = tests.snapshots(),
          .precision = Precision::Fast,
          .memory_limit = settings.memory_limit};
}

SampleSize size_that_fits(const Backend& backend, const ReportSettings& settings) {
  const DeviceKind kind = backend.device().kind;
  for (SampleSize size = largest_size(kind);;) {
    try {
      plan_memory(backend, SampleModel(size).plan(), workload_for(tests_for(kind, size), settings));
      return size;
    } catch (const OutOfMemory&) {
      if (!size.shrink()) throw;
    }
  }
}

// A variant is timed only once it has passed its check. A fault in any shape fails it.
void add_checks(const Record& record, DeviceReport& report) {
  std::set<std::pair<std::string, std::string>> timed;
  for (const auto& [key, shape] : record.shapes) {
    for (const VariantResult& variant : shape.variants) {
      std::string& fault = report.checks[shape.op][variant.name];
      if (fault.empty()) fault = variant.fault;
      if (!variant.seconds.empty()) timed.emplace(shape.op, variant.name);
    }
  }
  for (const auto& [key, shape] : record.shapes) {
    for (auto& [name, fault] : report.checks[shape.op]) {
      if (fault.empty() && !timed.contains({shape.op, name})) fault = "was not run";
    }
  }
}

void examine(Backend& backend, const ReportSettings& settings, DeviceReport& report) {
  report.size = size_that_fits(backend, settings);
  SampleModel model(report.size);
  model.fill();
  BenchSettings tests = tests_for(backend.device().kind, report.size);
  tests.show = settings.show;
  Workload workload = workload_for(tests, settings);
  LoadOptions options = plan_memory(backend, model.plan(), workload);
  report.weight_bytes = backend.memory_need(model.plan(), options).weights;

  const auto check = [&](const Plan& plan) {
    Tuning tuning = settings.tune(plan, options);
    add_checks(tuning.record, report);
    tuning.record.fatal.clear();  // such a variant has a fault in its own shapes too
    for (Finding& finding : examine_record(tuning.record)) report.findings.push_back(std::move(finding));
    return tuning.variants;
  };
  const bool has_variants = backend.instruments() != nullptr;
  if (has_variants) workload.chosen_variants = check(model.plan());
  {
    Engine engine(backend, model.plan(), plan_memory(backend, model.plan(), workload));
    bench(engine, tests, {}, [&](const BenchResult& result) { report.speeds.push_back(result); });
  }
  if (has_variants) check(model.other_ops());
}

}  // namespace

DeviceReport make_device_report(Backend& backend, const ReportSettings& settings) {
  DeviceReport report;
  try {
    examine(backend, settings, report);
  } catch (const Error& error) {
    report.findings.push_back({"report-incomplete", error.message(), "the remaining checks and speeds are missing",
                               "run the report again, and send this page if it stays"});
  }
  return report;
}

}  // namespace ridge
