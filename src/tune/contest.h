#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/instruments.h"
#include "measure/samples.h"
#include "tune/check.h"
#include "tune/record.h"
#include "tune/store.h"

namespace ridge {

struct SearchEffort {
  std::vector<uint32_t> widths;  // rising. The winner at one takes all since the last
  uint32_t depth = 0;
  uint32_t most_rounds = 0;
  double seconds_per_width = 0;  // of the device's time, beyond the first rounds
  // Compiling is most of the cost. If this is not 0, only two shapes of projection meet every variant, and the others
  // meet this many of the best.
  uint32_t finalists = 0;
  uint32_t widest_for_experts = 0;  // a further width, unless 0
};

// Variants that have passed their first check on other shapes, with the widths at which each is to run.
using Shortlist = std::map<std::string, std::set<uint32_t>>;

struct Entrants {
  std::vector<Group> groups;
  std::set<std::string> fatal;  // as in Record
  Shortlist shortlist;          // if empty, every eligible variant runs at every width
};

// Finds the fastest correct variant at each width, for groups of ops of one kind.
class Contest {
 public:
  // `options` are the model's. `spare_memory` is whether its load will have enough to spend on speed.
  Contest(Backend& backend, const Plan& model, const LoadOptions& options, bool spare_memory, const Entrants& entrants,
          const SearchEffort& effort);

  // What `run` will need compiled, one for each variant.
  std::span<const Rehearsal> rehearsals() const { return rehearsals_; }

  // "op=variant"
  std::string label(size_t rival) const;
  void disqualify(size_t rival, const std::string& fault);

  // A result for each group. `progress` may throw. Throws Error if no variant of a group is correct, but a
  // shortlist with any fault gives no results instead.
  std::vector<ShapeResult> run(Store& store, WarmUp& warm_up, const std::function<void(double)>& progress);

 private:
  // Null unless the variant is eligible for the group and has no fault there.
  VariantResult* entry(size_t rival, size_t group);
  std::vector<size_t> sound_rivals();

  bool runs_at(size_t rival, uint32_t rows) const;
  bool shortlist_has_fault() const;
  void fit_widths(uint64_t memory_limit, bool spare_memory);
  void load();
  void warm(WarmUp& warm_up);
  void try_variant(size_t rival, bool first_time, const std::function<void(Program&)>& work);
  bool passes(size_t rival, const std::vector<double>& errors, std::string_view where);
  std::vector<double> time(size_t rival, const Batch& batch);

  // These return false if a winner proved wrong, which voids the choices so far.
  bool race_all_widths(const std::function<void(double)>& progress);
  bool race(const std::vector<size_t>& rivals, uint32_t rows);
  bool is_hopeless(size_t rival, uint32_t rows);

  Backend& backend_;
  std::string op_;
  SearchEffort effort_;
  Shortlist shortlist_;
  Trial trial_;
  std::unique_ptr<Check> check_;
  std::vector<VariantInfo> rivals_;
  std::vector<Rehearsal> rehearsals_;
  std::vector<ShapeResult> results_;
  std::vector<std::unique_ptr<Program>> programs_;  // by rival; null for one that is out before it runs
  Store* store_ = nullptr;
};

}  // namespace ridge
