// A tuner on a fake GPU.

#pragma once

#include <gtest/gtest.h>

#include "lab/doctor.h"
#include "support/fake_gpu.h"
#include "support/scratch_folder.h"
#include "support/small_model.h"
#include "tune/tuner.h"

namespace ridge::test {

namespace fs = std::filesystem;
using Names = std::set<std::string>;
using Scope = TuneSettings::Scope;

class Tuner : public testing::Test {
 protected:
  Tuning start(FakeGpu& gpu, Scope scope = Scope::Missing) {
    gpu.tried.clear();
    TuneSettings settings = settings_;
    settings.scope = scope;
    return tune(gpu, plan_, options_, settings);
  }
  Tuning start(Scope scope = Scope::Missing) { return start(gpu_, scope); }

  // Every distinct list of choices, as "vector<=4 tiles<=32".
  static Names choices(const Tuning& tuning) {
    Names all;
    for (const auto& [op, ranges] : tuning.variants) {
      std::string text;
      for (const auto& [rows, variant] : ranges)
        text += format_text("{}{}<={}", text.empty() ? "" : " ", variant, rows);
      all.insert(text);
    }
    return all;
  }

  // What the doctor finds about projections.
  std::string diagnosis() {
    std::string text;
    for (const Finding& finding : diagnose(gpu_, folder_.path, settings_.folder).findings) {
      if (finding.what.text(plain_name).starts_with("project="))
        text += format_text("{}: {}\n", finding.id, finding.what.text(plain_name));
    }
    return text;
  }

  // A plan with one op, for tests in which each kind of op would take a death of its own.
  void use_one_projection() {
    plan_ = plan_.subset([first = plan_.layers[0]](uint32_t op) { return op == first; });
  }

  fs::path record_file() const {
    for (const fs::directory_entry& file : fs::directory_iterator(settings_.folder)) {
      if (file.path().extension() == ".record") return file;
    }
    return {};
  }

  const Names usual_{"vector<=4 tiles<=32"};
  const Names without_tiles_{"vector<=4 tiles_b<=32"};
  ScratchFolder folder_;
  FakeGpu gpu_;
  Plan plan_ = SmallModel::plan(SmallModel::Kind::Hybrid);
  LoadOptions options_;
  TuneSettings settings_{.folder = folder_.path / "tuning",
                         .effort = {.batch_sizes = {1, 4, 8, 32},
                                    .depth = 64,
                                    .most_rounds = 9,
                                    .seconds_per_batch_size = 1,
                                    .shortlist_length = 2}};
};

class DeviceTuner : public Tuner {
 protected:
  // The other value of the option changes the device as `change` says.
  void offer(const DeviceOption& option, const std::function<void(FakeGpu&)>& change) {
    gpu_.device_options = {option};
    settings_.open_device = [this, option, change](const DeviceSettings& settings) {
      EXPECT_EQ(settings.at(option.name), option.values[1]);
      auto other = std::make_unique<FakeGpu>();
      other->table = gpu_.table;
      change(*other);
      return other;
    };
  }

  DeviceSettings tuned(Scope scope = Scope::Everything) { return start(scope).record.device_settings; }

  // So that the fake clock outweighs the real one.
  void SetUp() override {
    gpu_.table = {{{"vector"}, "matvec", 1e6, 1}};
    settings_.effort.batch_sizes = {1};
  }

  const DeviceOption mode_{.name = "mode", .values = {"usual", "other"}, .untuned = "usual", .least_speedup = 1.03};
  const DeviceSettings usual_mode_{{"mode", "usual"}};
  const DeviceSettings other_mode_{{"mode", "other"}};
};

}  // namespace ridge::test
