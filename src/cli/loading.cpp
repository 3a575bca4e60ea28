#include "cli/loading.h"

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/console.h"
#include "lab/findings.h"
#include "measure/stopwatch.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

void note_offload(const OffloadReport& report, const MessageSink& sink) {
  sink(format_text("{} of {} experts are on the GPU, in {}; copies of experts take {} of RAM, {} of it pinned",
                   report.cached, report.experts, format_bytes(report.cache_bytes), format_bytes(report.host_bytes),
                   format_bytes(report.pinned_bytes)));
  if (report.reads_file) {
    sink(
        "there is too little RAM for the other experts, so they are read from the model's file as needed, which will "
        "be slow; use a smaller quantisation or a shorter context");
  }
}

void note_device(const DeviceInfo& device, bool offloads_experts, const MessageSink& sink) {
  constexpr uint64_t kWorthAReboot = uint64_t{1} << 30;
  for (const Finding& finding : examine_driver(device, "/"))
    sink(Message::format("{}: {}; {}", finding.what, finding.cost, finding.remedy));
  const SharedRam& ram = device.shared_ram;
  if (offloads_experts && ram.beyond_limit >= kWorthAReboot && !ram.raising_limit.empty()) {
    sink(format_text("the GPU could hold {} more of the experts, which would be faster; {}",
                     format_bytes(ram.beyond_limit), ram.raising_limit));
  }
}

void note_loaded(const Placement& placement, const MessageSink& sink) {
  const Model& model = placement.model();
  const LoadOptions& options = placement.load_options();
  sink(format_text("{} on {}: {}, context {}, prefill {}, {} precision", model.architecture, placement.device_name(),
                   format_bytes(placement.memory().total()), options.capacity.context, options.capacity.rows,
                   precision_name(options.precision)));
  for (const std::string& line : placement.describe_memory()) sink(line);
  const std::optional<OffloadReport> offload = placement.offload();
  if (offload) note_offload(*offload, sink);
  for (const GroupMember& member : placement.devices())
    note_device(member.backend->device(), offload.has_value(), sink);
  note_untrained_context(model.trained_context, options.capacity.context, sink);
}

// A bar on a terminal, and elsewhere a line for each stage. Any thread may add a note.
class LoadingDisplay {
 public:
  explicit LoadingDisplay(MessageSink sink) : sink_(std::move(sink)) {}

  void add_note(const Message& line) {
    {
      const std::lock_guard lock(mutex_);
      if (run_) run_->line.erase();
    }
    sink_(line);
  }

  void show(std::string_view stage, double fraction) {
    const std::lock_guard lock(mutex_);
    if (!run_) run_ = std::make_unique<Run>();
    run_->line.show(stage, fraction);
    if (is_terminal(Stream::Errors) || stage == run_->stage) return;
    sink_(format_text("{:3.0f}% {:5.1f} s  {}", 100 * fraction, run_->stopwatch.seconds(), stage));
    run_->stage = stage;
  }

  void end() {
    const std::lock_guard lock(mutex_);
    run_.reset();
  }

  bool interrupted() const { return run_ && run_->watch.interrupted(); }

 private:
  // Outside a run of progress there is nothing to lose, so Ctrl-C ends the process at once.
  struct Run {
    InterruptWatch watch;
    Stopwatch stopwatch;
    ProgressLine line;
    std::string stage;
  };

  MessageSink sink_;
  std::mutex mutex_;
  std::unique_ptr<Run> run_;
};

}  // namespace

void note_untrained_context(uint32_t trained_context, uint32_t context, const MessageSink& sink) {
  if (trained_context > 0 && context > trained_context) {
    sink(format_text("the model was trained on a context of {}; expect worse text beyond it", trained_context));
  }
}

ChatSettings read_chat_settings(const std::string& template_file, std::optional<bool> thinking) {
  return {template_file.empty() ? std::nullopt : std::optional(read_text_file(template_file)), thinking};
}

Observer console_observer(MessageSink sink) {
  const auto display = std::make_shared<LoadingDisplay>(sink);
  return {.note = std::bind_front(&LoadingDisplay::add_note, display),
          .progress = std::bind_front(&LoadingDisplay::show, display),
          .end_progress = std::bind_front(&LoadingDisplay::end, display),
          .cancelled = std::bind_front(&LoadingDisplay::interrupted, display),
          .loaded = [sink = std::move(sink)](const Placement& placement) { note_loaded(placement, sink); }};
}

Observer console_observer() { return console_observer(note); }

void note_usage(const Placement& placement) {
  for (size_t i = 0; i < placement.devices().size(); ++i) {
    const DeviceUsage usage = placement.devices()[i].backend->usage();
    if (usage.longest_submission == 0) continue;
    note(format_text("planned {} MiB, and the driver counts {}; the longest submission took {:.1f} ms",
                     placement.device_plans()[i].memory.total() >> 20, usage.memory >> 20,
                     1e3 * usage.longest_submission));
  }
}

}  // namespace ridge
