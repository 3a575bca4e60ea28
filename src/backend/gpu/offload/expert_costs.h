#pragma once

// What each way of dealing with an uncached expert costs, as measured while the model runs.

#include <optional>

namespace ridge::gpu {

// A figure for each kind of work. As costs, they are the seconds that one takes.
struct ExpertWork {
  double copy = 0;             // an expert over PCIe
  double stage = 0;            // an expert that is not pinned, before its copy
  double stage_from_file = 0;  // instead, one that is not in RAM
  double cpu = 0;              // an expert's first token
  double cpu_per_token = 0;    // each further one
  double fetch = 0;            // an expert from the file, for the CPU
};

// Seconds for a layer. The host stages and computes, while the copies cross PCIe.
struct MissTimes {
  double stage = 0;
  double cpu = 0;
  double pcie = 0;

  double host() const { return stage + cpu; }
};

struct ExpertCosts {
  ExpertWork each;
  // The time that misses have taken since each way last had work, and so was measured.
  MissTimes unused_for;

  MissTimes times_of(const ExpertWork& work) const;

  // `pcie` is unknown if the copies ended before the host did. If they were expected to take about as long, their cost
  // falls a little, so that PCIe gets more of the misses until it can be measured again.
  void learn(const ExpertWork& work, double stage, double cpu, std::optional<double> pcie);
};

// Whether a way that has gone unmeasured for so long may get work of that cost, although it seems slower.
bool is_due_for_trial(double unused_for, double cost);

}  // namespace ridge::gpu
