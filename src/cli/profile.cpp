// `ridge profile`: the time of each kernel.

#include <algorithm>
#include <functional>

#include "base/append_file.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/lab_json.h"
#include "cli/loading.h"
#include "lab/profile.h"
#include "model/block_drafter.h"

namespace ridge {
namespace {

struct ProfileOptions {
  std::string model;
  std::string drafter;
  ProfileSettings steps;
  std::string trace_file;
  bool json = false;
  LoadSettings load;
  SamplingChoices sampling;
};

void declare(Flags& flags, ProfileOptions& options) {
  ProfileSettings& steps = options.steps;
  declare_model(flags, options.model).required();
  flags.lengths("-p,--prompt", steps.prompts, "Batch sizes of a prefill step; 0 skips the test [512]");
  flags.lengths("-n,--generate", steps.generations, "Decode steps to take the median of; 0 skips the test [16]");
  flags.lengths("-d,--depth", steps.depths, "Tokens already in the context [0]");
  flags.whole("-r,--repetitions", steps.repetitions, 1, 10000, "Prefill steps to take the median of [3]");
  flags.path("--drafter", options.drafter, "A block drafter to feed in every step, and to time a block of");
  flags.path("--trace", options.trace_file, "Write the kernels of each step as a trace that Perfetto opens");
  declare_json(flags, options.json);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
}

void check(const ProfileOptions& options) {
  require_a_test(options.steps.prompts, options.steps.generations);
  if (!options.trace_file.empty() && !has_ending(options.trace_file, ".json")) {
    throw InputError("a trace is JSON, and would replace {}; give --trace a name that ends in .json",
                     options.trace_file);
  }
  const uint32_t widest = std::ranges::max(options.steps.prompts);
  if (options.load.rows && *options.load.rows < widest) {
    throw InputError("a step of {} tokens is wider than --prefill {}; lower -p or drop --prefill", widest,
                     *options.load.rows);
  }
}

std::string rate(std::optional<double> value) {
  return value ? format_text("{:.{}f}", *value, *value < 10 ? 3 : 1) : "";
}

std::string step_name(const Profile& profile) {
  if (profile.is_block) return format_text("a block of {}", profile.width);
  return profile.width == 1 ? "decode" : format_text("{} tokens", profile.width);
}

void print_profile(const Profile& profile) {
  print(format_text("\n{} at depth {}: {:.3f} ms a step ({:.1f} tok/s), {:.3f} ms in kernels run one at a time\n",
                    step_name(profile), profile.depth, 1e3 * profile.step_seconds, profile.width / profile.step_seconds,
                    1e3 * profile.kernel_seconds));
  std::vector<TableRow> table{
      {"op", "shape", "variant", "kernel", "count", "us each", "ms", "share", "GB/s", "TOP/s", "of ceiling"}};
  const auto milliseconds = [](double seconds) { return format_text("{:.3f}", 1e3 * seconds); };
  const auto share = [&](double seconds) { return format_text("{:.1f}%", 100 * seconds / profile.step_seconds); };
  for (const ProfileRow& row : profile.rows) {
    table.push_back({row.op, row.shape, row.variant, row.kernel, std::to_string(row.count),
                     format_text("{:.1f}", 1e6 * row.seconds / row.count), milliseconds(row.seconds),
                     share(row.seconds), rate(row.gigabytes_per_second), rate(row.teraops_per_second),
                     row.share_of_ceiling ? format_text("{:.0f}%", 100 * *row.share_of_ceiling) : ""});
  }
  const auto add_other = [&](const char* what, double seconds) {
    table.push_back({"", what, "", "", "", "", milliseconds(seconds), share(seconds)});
  };
  if (profile.device_seconds) {
    add_other("wait copy", profile.copy_seconds);
    if (profile.offload) add_other("wait CPU", profile.cpu_seconds);
    add_other("remainder on the GPU",
              *profile.device_seconds - profile.copy_seconds - profile.cpu_seconds - profile.kernel_seconds);
    add_other("host and submission", profile.step_seconds - *profile.device_seconds);
  } else {
    add_other("remainder", profile.step_seconds - profile.kernel_seconds);
  }
  print_table(std::move(table), "llllrrrrrrr");
  if (const std::optional<OffloadTraffic>& traffic = profile.offload) {
    print(format_text(
        "experts: hit rate {:.1f}%, {:.1f}% on the CPU, {:.1f}% dropped; {} copied, which takes {:.3f} ms over PCIe\n",
        100 * traffic->hit_rate, 100 * traffic->cpu_share, 100 * traffic->dropped_share,
        format_bytes(traffic->copied_bytes), 1e3 * traffic->copied_bytes / traffic->link_bytes_per_second));
  }
}

Model load_with_drafter(const ProfileOptions& options, const Checkpoint& checkpoint) {
  Model model = load_model(checkpoint);
  if (options.drafter.empty()) return model;
  model.plan = with_block_drafter(model, checkpoint, open_drafter(options.drafter, checkpoint, Fetch::Weights));
  if (options.load.rows && *options.load.rows < model.plan.block.size) {
    throw InputError("a block of {} tokens is wider than --prefill {}; drop --prefill", model.plan.block.size,
                     *options.load.rows);
  }
  return model;
}

int run(const ProfileOptions& options) {
  check(options);
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Runs);
  const Model model = load_with_drafter(options, checkpoint);
  ModelProfiler profiler({checkpoint, model, options.load, console_observer()}, options.steps);
  std::optional<AppendFile> trace;
  if (!options.trace_file.empty()) trace.emplace(options.trace_file);

  ProgressLine progress;
  const std::vector<Profile> profiles = profiler.run(options.sampling, std::bind_front(&ProgressLine::show, &progress));
  progress.erase();
  if (options.json) {
    print_json(profiles, profiler.placement().device_name());
  } else {
    std::ranges::for_each(profiles, print_profile);
  }
  if (trace) {
    trace->clear();
    trace->append(trace_json(profiles, profiler.placement().plan()));
  }
  return 0;
}

}  // namespace

Action profile_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
