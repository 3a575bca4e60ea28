#include "backend/gpu/resident_program.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "backend/gpu/program.h"
#include "backend/gpu/runtime/keep_awake.h"
#include "backend/gpu/runtime/transfer.h"
#include "backend/gpu/runtime/upload.h"
#include "base/amdgpu.h"
#include "base/error.h"

namespace ridge::gpu {
namespace {

uint64_t total_of(const LoweredPlan& lowered) { return lowered.context().resources.need().total(); }

// All that lasts from step to step lies in the buffers, so the inner program can be replaced between any two steps.
class ResidentProgram final : public Program, Tenant {
 public:
  ResidentProgram(Executor& executor, const Plan& plan, LoadOptions options);

  void submit(const Batch& batch) override {
    if (heartbeat_) heartbeat_->note_work();
    watch_.tend(*this, ResidencyWatch::Clock::now());
    inner().submit(batch);
  }
  void submit_pick(std::span<const Output> outputs) override { inner().submit_pick(outputs); }
  std::vector<Candidates> wait() override { return inner().wait(); }
  std::vector<KernelTime> run_timed(const Batch& batch) override { return inner().run_timed(batch); }
  void read(Slice slice, uint32_t row, std::span<float> values) override { inner().read(slice, row, values); }
  void write(Slice slice, uint32_t row, std::span<const float> values) override { inner().write(slice, row, values); }
  void write_ahead(std::span<const SliceRows> all) override { inner().write_ahead(all); }
  void wait_and_read(std::span<const SliceRows> all) override { inner().wait_and_read(all); }
  void copy_slot(uint32_t from, uint32_t to) override { inner().copy_slot(from, to); }
  void copy_page(uint32_t from, uint32_t to) override { inner().copy_page(from, to); }
  size_t state_bytes(StatePart part) const override { return inner().state_bytes(part); }
  void read_state(StatePart part, uint32_t at, std::byte* bytes) override { inner().read_state(part, at, bytes); }
  void write_state(StatePart part, uint32_t at, const std::byte* bytes) override {
    inner().write_state(part, at, bytes);
  }
  std::optional<OffloadReport> offload() const override { return inner().offload(); }
  std::optional<uint64_t> limit_memory(uint64_t bytes) override;
  void poison() override { inner().poison(); }

 private:
  Program& inner() const {
    if (inner_ == nullptr) throw Error("the model was lost while it moved back into VRAM; start again");
    return *inner_;
  }

  uint64_t do_without(uint64_t bytes) override;
  void move_back() override;

  std::unique_ptr<LoweredPlan> lower(uint64_t limit) const;
  void load(uint64_t limit);
  void reload(uint64_t limit);
  void move(std::shared_ptr<Buffer>& buffer, Transfer& transfer) const;

  Executor& executor_;
  Device& device_;
  const Plan& plan_;
  LoadOptions options_;
  std::function<VramState()> look_;
  ResidencyWatch watch_;
  std::unique_ptr<Heartbeat> heartbeat_;
  uint64_t first_limit_;
  uint64_t first_total_ = 0;
  uint64_t limit_ = 0;
  uint64_t total_ = 0;
  Buffers buffers_;
  std::unique_ptr<Program> inner_;
};

ResidentProgram::ResidentProgram(Executor& executor, const Plan& plan, LoadOptions options)
    : executor_(executor),
      device_(executor.device()),
      plan_(plan),
      options_(std::move(options)),
      look_(executor.options().read_vram ? executor.options().read_vram
                                         : [this] { return device_.heaps().vram_state(); }),
      watch_(look_, executor.options().on_warning, executor.options().vram_watch_seconds),
      heartbeat_(keep_awake(device_, Heartbeat::Seconds(executor.options().keep_awake_seconds))),
      first_limit_(device_.heaps().unused()) {
  load(first_limit_);
  first_total_ = total_;
}

std::unique_ptr<LoweredPlan> ResidentProgram::lower(uint64_t limit) const {
  auto lowered = std::make_unique<LoweredPlan>(device_.features(), plan_, options_);
  lowered->spend_spare_memory(limit);
  return lowered;
}

// Keeps every buffer whose size stays the same. A limit changes only the sizes of the experts' buffers, and the number
// of expanded weights' buffers, which come last and which the preparation fills.
void ResidentProgram::load(uint64_t limit) {
  std::unique_ptr<LoweredPlan> lowered = lower(limit);
  const std::span<const BufferRequest> requests = lowered->context().resources.requests();
  inner_.reset();
  buffers_.resize(requests.size());
  Resources missing;
  for (BufferId id = 0; id < requests.size(); ++id) {
    if (buffers_[id] != nullptr && buffers_[id]->bytes() == requests[id].bytes) continue;
    buffers_[id].reset();
    missing.add(requests[id]);
  }
  if (!missing.requests().empty()) {
    const Buffers fresh = upload(executor_, missing);
    auto next = fresh.begin();
    for (std::shared_ptr<Buffer>& buffer : buffers_) {
      if (buffer == nullptr) buffer = *next++;
    }
  }
  limit_ = limit;
  total_ = total_of(*lowered);
  inner_ = std::make_unique<GpuProgram>(executor_, std::move(lowered), buffers_);
}

// Another program may take memory meanwhile. The model then loads with no memory for speed.
void ResidentProgram::reload(uint64_t limit) {
  try {
    load(limit);
  } catch (const OutOfMemory&) {
    if (limit == 0) throw;
    reload(0);
  }
}

uint64_t ResidentProgram::do_without(uint64_t bytes) {
  const uint64_t limit = bytes == 0 ? first_limit_ : first_total_ - std::min(first_total_, bytes);
  if (total_of(*lower(limit)) != total_) reload(limit);
  return first_total_ - std::min(first_total_, total_);
}

std::optional<uint64_t> ResidentProgram::limit_memory(uint64_t bytes) {
  options_.memory_limit = bytes;
  first_limit_ = total_ + device_.heaps().unused();
  do_without(0);
  first_total_ = total_;
  return total_;
}

// The driver does not say which buffers it has displaced, so each moves to new memory until none is.
void ResidentProgram::move_back() {
  // The kernel's driver itself brings some back for any submission, even an empty one.
  Transfer transfer(executor_);
  transfer.begin();
  transfer.run();
  if (const VramState state = look_(); state.displaced <= kHarmlessDisplacement || state.vacant == 0) return;

  const std::unique_ptr<LoweredPlan> lowered = lower(limit_);
  std::vector<BufferId> ids;
  for (BufferId id = 0; id < buffers_.size(); ++id) {
    if (lowered->context().resources.requests()[id].placement == Placement::Device) ids.push_back(id);
  }
  // A shared block is freed only when all its buffers have left.
  std::ranges::sort(ids, {}, [&](BufferId id) { return buffers_[id]->block(); });
  inner_.reset();
  for (const BufferId id : ids) {
    const VramState state = look_();
    if (state.displaced == 0) break;
    if (buffers_[id]->bytes() <= state.vacant) move(buffers_[id], transfer);
  }
  reload(limit_);
}

void ResidentProgram::move(std::shared_ptr<Buffer>& buffer, Transfer& transfer) const {
  std::shared_ptr<Buffer> moved;
  try {
    moved = device_.allocate(buffer->bytes(), Placement::Device, true);
  } catch (const OutOfMemory&) {
    return;  // it stays where it is
  }
  const CopyRegion whole{.bytes = buffer->bytes()};
  transfer.begin().copy(*buffer, *moved, {&whole, 1});
  transfer.run();
  buffer = std::move(moved);
}

}  // namespace

std::unique_ptr<Program> load_resident(Executor& executor, const Plan& plan, const LoadOptions& options) {
  return std::make_unique<ResidentProgram>(executor, plan, options);
}

}  // namespace ridge::gpu
