#pragma once

// What a back end that compiles its kernels on the user's machine offers the tuner, the doctor and the audit.

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/backend.h"
#include "graph/device_options.h"

namespace ridge {

struct DeviceDetails {
  // Measurements carry over between runs for as long as these four stay the same.
  std::string backend;
  std::string hardware;
  std::string driver;
  std::string kernels;  // a digest of their code and of the tables of variants

  std::string pci_address;  // "0000:03:00.0", if the driver tells
  uint64_t luid = 0;        // Windows's number for the GPU; 0 on other systems
  bool small_bar = false;   // the host can map only a part of a card's memory
  std::vector<DeviceOption> options;
  std::vector<std::pair<std::string, std::string>> features;
};

// Stands for the kernels that a load would use on these batches. They need no pages, and the plan's matrices no data.
struct CompileRequest {
  const Plan* plan = nullptr;
  LoadOptions options;
  std::vector<Batch> batches;
};

using VariantNames = std::set<std::pair<std::string, std::string>>;  // of an op, and of one of its variants

// What the driver's compiler made of a kernel.
struct CompiledKernel {
  uint32_t op = 0;    // the first that uses it
  uint32_t rows = 0;  // of the first batch that does
  std::string variant;
  std::string kernel;
  uint32_t threads = 0;
  uint32_t subgroup = 0;
  bool asks_for_matrices = false;  // in its source, whatever became of them
  bool asks_for_dot_products = false;
  std::string error;                                       // if it did not compile
  std::vector<std::pair<std::string, double>> statistics;  // by the driver's own names
  std::string assembly;                                    // if the driver shows it
};

// By the device's own clock.
struct DeviceTime {
  double kernels = 0;
  double copies = 0;  // that kernels wait for
  double cpu = 0;     // waits for experts that the CPU computes
};

enum class ProbeKind {
  Bytes,            // read from the device's memory
  FloatOperations,  // from registers, on matrix units if there are any
  Int8Operations,   // likewise
  Dispatches,       // that do nothing, each waiting for the last
  TimedDispatches,  // the same, as Program::run_timed would run them
};

// A fixed amount of one kind of work. The back end must outlive it.
struct Probe {
  double work = 0;
  std::function<double()> seconds;  // does it once
};

class Instruments {
 public:
  // Takes the fraction done, on the caller's thread, and must not throw. Returning false gives up the rest.
  using Progress = std::function<bool(double)>;

  virtual ~Instruments() = default;

  virtual DeviceDetails details() const = 0;

  // What a load would take if its memory had no limit. Allocates and runs nothing, like the next two.
  virtual uint64_t memory_wanted(const Plan& plan, const LoadOptions& options) const = 0;

  // The share of the routed experts that a load would leave outside the device.
  virtual double offloaded_share(const Plan& plan, const LoadOptions& options) const = 0;

  // Compiles on all cores, and returns an error or "" for each request. This and the const functions may be called
  // from any thread, also while programs run. Calls are served in the order of their arrival.
  virtual std::vector<std::string> compile(std::span<const CompileRequest> requests, const Progress& progress) = 0;

  // The names of the ops and variants that the request would run.
  virtual VariantNames variants_used(const CompileRequest& request) const = 0;

  // Describes the distinct kernels of each request's forced variants.
  virtual std::vector<CompiledKernel> audit(std::span<const CompileRequest> requests, const Progress& progress) = 0;

  // Loads a plan once for several options of one capacity. The programs share their weights, activations and state.
  virtual std::vector<std::unique_ptr<Program>> load_candidates(const Plan& plan,
                                                                std::span<const LoadOptions> options) = 0;

  // How long the device spends on what `work` asks of its programs.
  virtual DeviceTime clock(const std::function<void()>& work) = 0;

  virtual Probe probe(ProbeKind kind) = 0;
};

}  // namespace ridge
