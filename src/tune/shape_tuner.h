#pragma once

// Runs the searches for a model's shapes, and adds their results to the record as each finishes.

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string_view>

#include "tune/prepared_search.h"

namespace ridge {

// Takes the name of a stage and the fraction of all the work that is done.
using TuningProgress = std::function<void(std::string_view stage, double fraction)>;

// What is being tuned.
struct TunedModel {
  Backend& backend;
  const Plan& plan;
  const LoadOptions& options;
  bool spare_memory = false;
  Shapes shapes;
};

class ShapeTuner {
 public:
  ShapeTuner(const TunedModel& model, const SearchEffort& effort, const TuningProgress& progress, Store& store,
             Record& record);
  ~ShapeTuner();
  ShapeTuner(const ShapeTuner&) = delete;
  ShapeTuner& operator=(const ShapeTuner&) = delete;

  // `wanted` is by the name of the op.
  void run(std::map<std::string_view, ShapeKeys> wanted);

 private:
  struct Job {
    ShapeKeys keys;
    std::string representative;  // from which its shortlist came, if it has one
    std::unique_ptr<PreparedSearch> search;
  };

  void start(const ShapeKeys& keys, const std::string& representative = {});
  void finish_all();
  Job take_ready_job();
  void compile_one_by_one(VariantSearch& search);
  bool run_search(const Job& job);
  void update_journal();
  void report(std::string_view stage, double fraction_of_job) const;

  const TunedModel& model_;
  const SearchEffort& effort_;
  const TuningProgress& progress_;
  Store& store_;
  Record& record_;
  std::optional<Record> previous_;  // of the last driver
  bool compiles_while_timing_;
  WarmUp warm_up_;
  std::list<Job> jobs_;
  std::map<std::string, ShapeKeys> represented_;
  ShapeKeys doubtful_;  // whose shortlist held a wrong variant, or only slow ones
  size_t jobs_done_ = 0;
  size_t jobs_expected_ = 0;
};

}  // namespace ridge
