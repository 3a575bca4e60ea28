#pragma once

// What every back end offers: a device that loads plans, and the programs that they become.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/batch.h"
#include "graph/plan.h"

namespace ridge {

enum class Precision {
  Fast,   // activations may be rounded to 8 bits
  Exact,  // operands have 16 bits or more
  Int4,   // as Fast, but to 4 bits where the device has matrix units for that and the weights suit them
};

// What a program makes room for.
struct Capacity {
  uint32_t rows = 1;     // of a batch
  uint32_t spans = 1;    // of a batch
  uint32_t outputs = 1;  // of a batch
  uint32_t context = 1;  // tokens of one sequence
  uint32_t pages = 1;    // of all sequences
  uint32_t slots = 1;    // sequences and snapshots
  // Of a batch that verifies or drafts; at most `rows`, `outputs` and kMaxVerifiedRows.
  uint32_t verified_rows = 0;
};

// Throw unless a program of that capacity can take them.
void require_room(const Batch& batch, const Capacity& capacity);
void require_room(std::span<const Output> outputs, const Capacity& capacity);

// The variant for batches of up to `most_rows` rows that no earlier choice covers. The last also takes larger ones.
// Attention and the delta rule count the rows of the longest span.
struct VariantChoice {
  uint32_t most_rows = 0;
  std::string variant;
};

// How a GPU's program treats routed experts that it has no room for.
struct OffloadOptions {
  // The CPU has the experts of this many layers from the first, and the GPU all others. Without a figure, every layer
  // caches as many as the memory limit allows.
  std::optional<uint32_t> cpu_layers;
  // While decoding, an uncached expert is dropped if no token ranks it before this, counting from 0.
  std::optional<uint32_t> tail_skip;
  // The most to take of the host's memory, and of that the most to pin, if less than the system can spare.
  uint64_t host_bytes = UINT64_MAX;
  uint64_t pinned_bytes = UINT64_MAX;
  std::string usage_folder;  // where to remember which experts are busy, if anywhere
};

// Where a program's routed experts are, and what has come of that since loading.
struct OffloadReport {
  uint32_t experts = 0;
  uint32_t cached = 0;
  uint64_t cache_bytes = 0;  // of the device's memory, with the room for passing experts
  uint64_t host_bytes = 0;
  uint64_t pinned_bytes = 0;  // of those
  bool reads_file = false;    // for want of host memory, which is slow
  double link_bytes_per_second = 0;

  uint64_t routes = 0;
  uint64_t hits = 0;
  uint64_t cpu_routes = 0;
  uint64_t dropped_routes = 0;
  uint64_t copied_bytes = 0;
};

struct LoadOptions {
  Capacity capacity;
  Precision precision = Precision::Fast;
  // Op name to variant name. It applies at every batch size, to each op of that name that lists the variant.
  std::map<std::string, std::string, std::less<>> forced_variants;
  // What the program may take in all. Memory beyond its need may be spent on speed.
  uint64_t memory_limit = UINT64_MAX;
  // By index into Plan::ops. If eligible, they replace the back end's defaults; they yield to forced variants.
  std::map<uint32_t, std::vector<VariantChoice>> chosen_variants;
  OffloadOptions offload;
  bool keeps_expanded_weights = true;  // if memory is to spare; they are a second copy, which speeds up prefill
};

struct MemoryNeed {
  uint64_t weights = 0;
  uint64_t state = 0;
  uint64_t scratch = 0;
  uint64_t host_state = 0;  // that a GPU keeps in the host's memory; no part of the total
  uint64_t for_speed = 0;   // what a load would add to the total, within its memory limit
  // Of the host's memory, for experts that are offloaded within that limit: for full speed, and with the cached too.
  uint64_t uncached_experts = 0;
  uint64_t offloaded_experts = 0;
  bool within_limits = true;  // no buffer or dispatch is larger than the device allows

  uint64_t total() const { return weights + state + scratch; }
};

struct KernelTime {
  uint32_t op = 0;  // index into Plan::ops
  std::string variant;
  std::string kernel;  // one of the variant's steps
  double seconds = 0;
  bool usually_fused = false;  // in a model, the op before does this work as it stores its results
};

enum class StatePart { Page, Slot };

// The first rows of a slice, packed.
struct SliceRows {
  Slice slice;
  std::span<float> values;
};

class Pipeline;

// A plan loaded on a device, with its activations and every sequence's state. A batch is submitted and then waited for,
// and in between the caller may do work of its own, but call nothing here except submit_pick. All other calls return
// when their work is done.
class Program {
 public:
  virtual ~Program() = default;

  // Starts the ops of the batch's pass, a head's only if there are outputs, and returns soon. The pages, masks,
  // tokens and images that the batch points to must last until `wait` returns.
  virtual void submit(const Batch& batch) = 0;

  // Follows the submission of a batch that defers its pick, with the same outputs in full.
  virtual void submit_pick(std::span<const Output> outputs) = 0;

  // Ends the batch. If one of its ops picks, returns the outputs' candidates.
  virtual std::vector<Candidates> wait() = 0;

  std::vector<Candidates> run(const Batch& batch) {
    submit(batch);
    return wait();
  }

  // As run, but one kernel at a time.
  virtual std::vector<KernelTime> run_timed(const Batch& batch) = 0;

  // Copy whole rows of a slice, packed, starting at `first_row`.
  virtual void read(Slice slice, uint32_t first_row, std::span<float> values) = 0;
  virtual void write(Slice slice, uint32_t first_row, std::span<const float> values) = 0;

  // For the activations that pass between stages: `write` before a `submit`, and `wait` followed by `read`. A GPU
  // queues the copies with the batch, so that the host waits only once.
  virtual void write_ahead(std::span<const SliceRows> all) {
    for (const SliceRows& rows : all) write(rows.slice, 0, rows.values);
  }
  virtual void wait_and_read(std::span<const SliceRows> all) {
    wait();
    for (const SliceRows& rows : all) read(rows.slice, 0, rows.values);
  }

  // Null unless the program runs in stages, on several devices.
  virtual Pipeline* pipeline() { return nullptr; }

  virtual void copy_slot(uint32_t from, uint32_t to) = 0;
  virtual void copy_page(uint32_t from, uint32_t to) = 0;

  // One page or slot as `state_bytes` bytes, laid out in a way that only this kind of back end understands.
  // They are saved on disk, so a new layout needs a new DeviceInfo::state_layout.
  virtual size_t state_bytes(StatePart part) const = 0;
  virtual void read_state(StatePart part, uint32_t index, std::byte* bytes) = 0;
  virtual void write_state(StatePart part, uint32_t index, const std::byte* bytes) = 0;

  // Nothing unless some experts lie outside the device.
  virtual std::optional<OffloadReport> offload() const { return {}; }

  // Replaces LoadOptions::memory_limit between steps, by giving up or taking memory for speed. Returns what the program
  // then takes in all, or nothing if it spends no memory on speed.
  virtual std::optional<uint64_t> limit_memory(uint64_t /*bytes*/) { return {}; }

  // Fills activations, scratch and state with NaN, to expose a kernel that uses what nothing wrote.
  virtual void poison() = 0;
};

// A program that computes on the caller's thread. It does so in `wait`, so that the caller's own work is not held up.
class BlockingProgram : public Program {
 public:
  void submit(const Batch& batch) final { batch_ = batch; }
  void submit_pick(std::span<const Output> outputs) final { batch_.outputs.assign(outputs.begin(), outputs.end()); }
  std::vector<Candidates> wait() final {
    batch_.defers_pick = false;
    return execute(batch_);
  }

 protected:
  virtual std::vector<Candidates> execute(const Batch& batch) = 0;

 private:
  Batch batch_;
};

enum class DeviceKind { DiscreteGpu, IntegratedGpu, SoftwareGpu, Cpu };

// How the free memory of an integrated GPU relates to the system's RAM.
struct SharedRam {
  uint64_t reserved = 0;      // the part of it that a default plan leaves to the system
  uint64_t beyond_limit = 0;  // spare RAM that the driver will not give to the GPU
  std::string raising_limit;  // how the user can change that, if it is known
};

struct DeviceInfo {
  std::string name;
  std::string driver;
  DeviceKind kind = DeviceKind::Cpu;
  uint64_t free_memory = 0;
  std::string memory = "RAM";  // where weights and state go, for the user
  std::string pci_address;     // if the driver tells; on Windows, the LUID in its place
  bool lesser_driver = false;  // another driver for the same GPU is known to be faster
  bool has_matrix_units = false;
  SharedRam shared_ram;
  std::string state_layout;  // of the bytes of Program::read_state; saved state is used only under the same name
};

// As measured; 0 if the back end cannot tell.
struct DeviceUsage {
  uint64_t memory = 0;  // what the driver counts against this process
  double longest_submission = 0;
};

struct VariantInfo {
  std::string name;
  Precision precision = Precision::Exact;
  bool rounds_weights = false;  // to int8, with one scale a row
  // Below this batch size it can look faster in a trial than it is in a model, so the tuner does not choose it there.
  uint32_t least_rows = 1;
};

// Whether a default or a choice may give the variant to one of the plan's ops. A forced variant need not be eligible.
bool is_eligible(const VariantInfo& variant, const Plan& plan, size_t op, Precision precision);

class Instruments;

// A device that runs plans. It must outlive its programs, and so must their plans.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo device() const = 0;

  // The ways in which this device can run one of the plan's ops.
  virtual std::vector<VariantInfo> variants(const Op& op) const = 0;

  // The least that load would take. Allocates nothing.
  virtual MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const = 0;

  virtual std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) = 0;

  // The peaks since the last load.
  virtual DeviceUsage usage() const { return {}; }

  // Null if the device has nothing to tune.
  virtual Instruments* instruments() { return nullptr; }
};

}  // namespace ridge
