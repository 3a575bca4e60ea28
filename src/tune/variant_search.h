#pragma once

// Finds the fastest correct variant at each batch size, for groups of ops of one kind.

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/instruments.h"
#include "measure/samples.h"
#include "tune/check.h"
#include "tune/record.h"
#include "tune/shortlist.h"
#include "tune/store.h"

namespace ridge {

struct SearchEffort {
  std::vector<uint32_t> batch_sizes;  // rising. The choice at one also serves all sizes since the one before
  uint32_t depth = 0;                 // of the context in which attention is timed
  uint32_t most_rounds = 0;
  double seconds_per_batch_size = 0;  // of the device's time, beyond the first rounds
  // Compiling is most of the cost. Unless this is 0, only two shapes of projection are timed with every variant, and
  // the others with this many of the fastest.
  uint32_t shortlist_length = 0;
  uint32_t largest_expert_batch = 0;  // a further batch size for experts, unless 0
};

struct SearchSpace {
  std::vector<Group> groups;
  bool spare_memory = false;     // the model's load will have memory to spend on speed
  std::set<std::string> banned;  // as Record::fatal
  Shortlist shortlist;           // if empty, every eligible variant is a candidate at every batch size
};

class VariantSearch {
 public:
  // Computes the reference's results, but allocates and runs nothing on the device. `options` are the model's.
  VariantSearch(Backend& backend, const Plan& model, const LoadOptions& options, const SearchSpace& space,
                const SearchEffort& effort);

  // What `run` needs compiled, for each candidate.
  std::span<const CompileRequest> compile_requests() const { return requests_; }

  // "op=variant"
  std::string label(size_t candidate) const;
  void reject(size_t candidate, const std::string& fault);

  // A result for each group, or none at all if a variant of the shortlist has a fault. Without a shortlist, throws
  // Error if a group has no correct variant. `progress` may throw.
  std::vector<ShapeResult> run(Store& store, WarmUp& warm_up, const std::function<void(double)>& progress);

 private:
  // Null unless the candidate is eligible for the group and has no fault there.
  VariantResult* result_of(size_t candidate, size_t group);
  std::vector<size_t> usable_candidates();

  bool runs_at(size_t candidate, uint32_t rows) const;
  bool shortlist_has_fault() const;
  void drop_batch_sizes_that_do_not_fit(uint64_t memory_limit, bool spare_memory);
  void load();
  void warm(WarmUp& warm_up);
  void run_journaled(size_t candidate, bool first_time, const std::function<void(Program&)>& work);
  bool passes(size_t candidate, const std::vector<double>& errors, std::string_view where);
  std::vector<double> time(size_t candidate, const Batch& batch);

  // These return false if a chosen variant then fails its check, which voids the choices so far.
  bool choose_all(const std::function<void(double)>& progress);
  bool choose_at(const std::vector<size_t>& candidates, uint32_t rows);
  bool cannot_catch_up(size_t candidate, uint32_t rows);

  Backend& backend_;
  std::string op_;
  SearchEffort effort_;
  Shortlist shortlist_;
  Trial trial_;
  std::unique_ptr<Check> check_;
  std::vector<VariantInfo> candidates_;
  std::vector<CompileRequest> requests_;            // by candidate
  std::vector<std::unique_ptr<Program>> programs_;  // by candidate; null for one that was rejected before loading
  std::vector<ShapeResult> results_;                // by group
  Store* store_ = nullptr;
};

}  // namespace ridge
