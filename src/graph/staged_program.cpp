#include "graph/staged_program.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/worker.h"
#include "graph/dataflow.h"
#include "graph/pipeline.h"

namespace ridge {
namespace {

bool reads_tokens(const Batch& batch) { return batch.pass == Pass::Read || batch.pass == Pass::Verify; }

// The drafters and the head lie in the last stage.
bool needs_every_stage(const Batch& batch) { return reads_tokens(batch) || batch.pass == Pass::Keep; }

// What the stages before the last are given. The number of outputs tells them decode from prefill.
Batch without_picks(const Batch& batch) {
  return {.tokens = batch.tokens,
          .spans = batch.spans,
          .outputs = std::vector<Output>(batch.outputs.size()),
          .pass = batch.pass,
          .embeddings = batch.embeddings};
}

// Lays out the batch's rows of the slices in `values`, which only grows.
std::vector<SliceRows> rows_in(std::vector<float>& values, std::span<const Slice> slices, const Batch& batch) {
  if (!reads_tokens(batch)) return {};
  size_t count = 0;
  for (const Slice slice : slices) count += batch.tokens.size() * slice.width;
  values.resize(std::max(values.size(), count));
  std::vector<SliceRows> all;
  std::span<float> unused = values;
  for (const Slice slice : slices) {
    all.push_back({slice, unused.first(batch.tokens.size() * slice.width)});
    unused = unused.subspan(all.back().values.size());
  }
  return all;
}

OffloadReport combined(OffloadReport sum, const OffloadReport& more) {
  using Report = OffloadReport;
  for (const auto count : {&Report::experts, &Report::cached}) sum.*count += more.*count;
  for (const auto count : {&Report::cache_bytes, &Report::host_bytes, &Report::pinned_bytes, &Report::routes,
                           &Report::hits, &Report::cpu_routes, &Report::dropped_routes, &Report::copied_bytes})
    sum.*count += more.*count;
  sum.reads_file = sum.reads_file || more.reads_file;
  sum.link_bytes_per_second = std::min(sum.link_bytes_per_second, more.link_bytes_per_second);
  return sum;
}

// A stage on its device. Only its worker uses it while that has tasks.
struct Part {
  Part(const Plan& whole, StageLoad load)
      : stage(std::move(load.stage)),
        entering(slices_crossing(whole, stage.first_op)),
        leaving(slices_crossing(whole, stage.first_op + stage.plan.ops.size())),
        program(load.backend->load(stage.plan, stage.options(std::move(load.options)))),
        page_bytes(program->state_bytes(StatePart::Page)),
        slot_bytes(program->state_bytes(StatePart::Slot)),
        offload(program->offload()) {}

  // `values` has the activations from the stage before, and `finish` replaces them with those for the next.
  void start(const Batch& batch, std::vector<float>& values) const {
    program->write_ahead(rows_in(values, entering, batch));
    program->submit(batch);
  }
  void finish(const Batch& batch, std::vector<float>& values) const {
    program->wait_and_read(rows_in(values, leaving, batch));
  }

  const Part& idle() const {
    worker.wait_for_all();
    return *this;
  }

  size_t state_bytes(StatePart kind) const { return kind == StatePart::Page ? page_bytes : slot_bytes; }

  Stage stage;
  std::vector<Slice> entering;
  std::vector<Slice> leaving;  // with those that it only passes on
  std::unique_ptr<Program> program;
  size_t page_bytes;
  size_t slot_bytes;
  mutable std::optional<OffloadReport> offload;
  Worker worker;
};

// A batch that the workers hand on, with copies of all that it points to.
class Parcel {
 public:
  Parcel(const Batch& given, std::vector<float> room) : batch(without_picks(given)), values(std::move(room)) {
    for (Span& span : batch.spans) {
      span.pages = keep(numbers_, span.pages);
      span.earlier = keep(numbers_, span.earlier);
      span.images = keep(images_, span.images);
    }
    for (GivenRows& rows : batch.embeddings) rows.values = keep(embeddings_, rows.values);
  }

  Batch batch;
  std::vector<float> values;
  std::vector<uint64_t> tasks;  // its number with each stage's worker

 private:
  template <class T>
  static std::span<const T> keep(std::deque<std::vector<T>>& copies, std::span<const T> items) {
    return copies.emplace_back(items.begin(), items.end());
  }

  std::deque<std::vector<uint32_t>> numbers_;
  std::deque<std::vector<ImageRun>> images_;
  std::deque<std::vector<float>> embeddings_;
};

// A batch that is submitted and waited for goes from stage to stage on the caller's thread, since waking a worker
// would add to every token's time.
class StagedProgram final : public Program, Pipeline {
 public:
  StagedProgram(const Plan& plan, std::vector<StageLoad> stages) {
    for (StageLoad& load : stages) parts_.emplace_back(plan, std::move(load));
  }

  // A worker waits for the one before it, so all stop before any is destroyed.
  ~StagedProgram() override {
    for (Part& part : parts_) part.worker.stop();
  }
  StagedProgram(const StagedProgram&) = delete;
  StagedProgram& operator=(const StagedProgram&) = delete;

  void submit(const Batch& batch) override {
    running_.reset();
    if (!needs_every_stage(batch)) return last().submit(batch);
    Batch early = without_picks(batch);
    parts_.front().idle().start(early, values_);
    running_ = {std::move(early), batch};
  }

  void submit_pick(std::span<const Output> outputs) override {
    if (!running_) throw Error("no batch awaits its pick");
    running_->whole.outputs.assign(outputs.begin(), outputs.end());
    running_->whole.defers_pick = false;
  }

  std::vector<Candidates> wait() override {
    if (const std::optional<Running> step = std::exchange(running_, std::nullopt)) {
      for (size_t i = 1; i < parts_.size(); ++i) {
        parts_[i - 1].finish(step->early, values_);
        parts_[i].idle().start(i + 1 < parts_.size() ? step->early : step->whole, values_);
      }
    }
    return parts_.back().program->wait();
  }

  std::vector<KernelTime> run_timed(const Batch& batch) override {
    const Batch early = without_picks(batch);
    std::vector<KernelTime> times;
    for (size_t i = needs_every_stage(batch) ? 0 : parts_.size() - 1; i < parts_.size(); ++i) {
      const Part& part = parts_[i].idle();
      part.program->write_ahead(rows_in(values_, part.entering, batch));
      for (KernelTime& time : part.program->run_timed(i + 1 < parts_.size() ? early : batch))
        times.emplace_back(std::move(time)).op += part.stage.first_op;
      for (const SliceRows& rows : rows_in(values_, part.leaving, batch))
        part.program->read(rows.slice, 0, rows.values);
    }
    return times;
  }

  void read(Slice slice, uint32_t first_row, std::span<float> values) override {
    last().read(slice, first_row, values);
  }

  void write(Slice slice, uint32_t first_row, std::span<const float> values) override {
    for (const Part& part : parts_) part.idle().program->write(slice, first_row, values);
  }

  void copy_slot(uint32_t from, uint32_t to) override {
    queue_everywhere([=](Program& program) { program.copy_slot(from, to); });
  }

  void copy_page(uint32_t from, uint32_t to) override {
    queue_everywhere([=](Program& program) { program.copy_page(from, to); });
  }

  size_t state_bytes(StatePart kind) const override {
    size_t bytes = 0;
    for (const Part& part : parts_) bytes += part.state_bytes(kind);
    return bytes;
  }

  void read_state(StatePart kind, uint32_t index, std::byte* bytes) override {
    for (const Part& part : parts_) {
      if (part.idle().state_bytes(kind) > 0) part.program->read_state(kind, index, bytes);
      bytes += part.state_bytes(kind);
    }
  }

  void write_state(StatePart kind, uint32_t index, const std::byte* bytes) override {
    for (const Part& part : parts_) {
      if (part.idle().state_bytes(kind) > 0) part.program->write_state(kind, index, bytes);
      bytes += part.state_bytes(kind);
    }
  }

  // The batcher asks before every step, so a busy stage gives its last report.
  std::optional<OffloadReport> offload() const override {
    std::optional<OffloadReport> sum;
    for (const Part& part : parts_) {
      if (!part.worker.is_busy()) part.offload = part.program->offload();
      if (part.offload) sum = sum ? combined(*sum, *part.offload) : part.offload;
    }
    return sum;
  }

  std::optional<uint64_t> limit_memory(uint64_t bytes) override { return last().limit_memory(bytes); }

  void poison() override {
    for (const Part& part : parts_) part.idle().program->poison();
  }

  Pipeline* pipeline() override { return this; }

 private:
  // A batch between `submit` and `wait`, on the first stage.
  struct Running {
    Batch early;
    Batch whole;
  };

  size_t stages() const override { return parts_.size(); }

  void push(const Batch& batch) override {
    const Parcel& parcel = post(pushed_, batch, parts_.size());
    parts_.front().worker.wait(parcel.tasks.front());
    while (pushed_.size() >= parts_.size()) {
      parts_.back().worker.wait(pushed_.front().tasks.back());
      retire(pushed_);
    }
  }

  void send_ahead(const Batch& batch) override { post(sent_, batch, parts_.size() - 1); }

  void resume(const Batch& batch) override {
    if (sent_.empty()) throw Error("no batch was sent ahead");
    Parcel& parcel = sent_.front();
    parts_[parcel.tasks.size() - 1].worker.wait(parcel.tasks.back());
    parts_.back().idle().start(batch, parcel.values);
    retire(sent_);
  }

  Program& idle_stage(size_t index) override { return *parts_.at(index).idle().program; }

  Program& last() { return idle_stage(parts_.size() - 1); }

  // Gives the batch to the workers of the first so many stages.
  Parcel& post(std::deque<Parcel>& parcels, const Batch& batch, size_t count) {
    Parcel& parcel = parcels.emplace_back(batch, std::exchange(spare_values_, {}));
    for (size_t i = 0; i < count; ++i) {
      const Worker* before = i == 0 ? nullptr : &parts_[i - 1].worker;
      const uint64_t awaited = i == 0 ? 0 : parcel.tasks.back();
      parcel.tasks.push_back(parts_[i].worker.post([&parcel, &part = parts_[i], before, awaited] {
        if (before != nullptr) before->wait(awaited);
        part.start(parcel.batch, parcel.values);
        part.finish(parcel.batch, parcel.values);
        require_unchanged_files();  // before its state can be saved
      }));
    }
    return parcel;
  }

  void retire(std::deque<Parcel>& parcels) {
    spare_values_ = std::move(parcels.front().values);
    parcels.pop_front();
  }

  // So a snapshot between two chunks of a prompt does not empty the pipeline.
  template <class Task>
  void queue_everywhere(const Task& task) {
    for (Part& part : parts_) {
      if (part.worker.is_busy()) {
        part.worker.post([task, &part] { task(*part.program); });
      } else {
        task(*part.idle().program);
      }
    }
  }

  std::deque<Part> parts_;
  std::optional<Running> running_;
  std::vector<float> values_;  // of that batch
  std::deque<Parcel> pushed_;
  std::deque<Parcel> sent_;
  std::vector<float> spare_values_;  // a prompt's activations take megabytes, whose pages are slow to fault in
};

}  // namespace

std::unique_ptr<Program> load_stages(const Plan& plan, std::vector<StageLoad> stages) {
  std::erase_if(stages, [](const StageLoad& load) { return load.stage.empty(); });
  if (stages.size() == 1) return stages[0].backend->load(plan, stages[0].options);
  return std::make_unique<StagedProgram>(plan, std::move(stages));
}

}  // namespace ridge
