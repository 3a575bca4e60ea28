#include "lab/profile.h"

#include <algorithm>
#include <functional>

#include "base/append_file.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"
#include "cli/lab_json.h"

namespace ridge {
namespace {

std::vector<uint32_t> given_or(const std::vector<uint32_t>& given, uint32_t fallback) {
  return given.empty() ? std::vector{fallback} : given;
}

std::vector<ProfileStep> steps_from(const Options& options) {
  std::vector<ProfileStep> steps;
  for (const uint32_t width : given_or(options.prompt_lengths, 512)) {
    if (width > 0) steps.push_back({width, options.repetitions.value_or(3)});
  }
  for (const uint32_t count : given_or(options.reply_lengths, 16)) {
    if (count > 0) steps.push_back({1, count});
  }
  if (steps.empty()) throw InputError("there is nothing to measure; give -p or -n a length above 0");
  return steps;
}

std::string rate(std::optional<double> value) {
  return value ? format_text("{:.{}f}", *value, *value < 10 ? 3 : 1) : "";
}

void print_profile(const Profile& profile) {
  print(format_text("\n{} at depth {}: {:.3f} ms a step ({:.1f} tok/s), {:.3f} ms in kernels run one at a time\n",
                    profile.width == 1 ? "decode" : format_text("{} tokens", profile.width), profile.depth,
                    1e3 * profile.step_seconds, profile.width / profile.step_seconds, 1e3 * profile.kernel_seconds));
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
        "experts: hit rate {:.1f}%, {:.1f}% on the CPU, {:.1f}% dropped; {} copied, which takes the link {:.3f} ms\n",
        100 * traffic->hit_rate, 100 * traffic->cpu_share, 100 * traffic->dropped_share,
        format_bytes(traffic->copied_bytes), 1e3 * traffic->copied_bytes / traffic->link_bytes_per_second));
  }
}

}  // namespace

int profile_command(const Options& options) {
  const std::vector<ProfileStep> steps = steps_from(options);
  const std::vector<uint32_t> depths = given_or(options.depths, 0);
  const uint32_t widest = std::ranges::max(steps, {}, &ProfileStep::width).width;
  const uint32_t deepest = std::ranges::max(depths);
  if (!options.trace_file.empty() && !has_ending(options.trace_file, ".json")) {
    throw InputError("a trace is JSON, and would replace {}; give --trace a name that ends in .json",
                     options.trace_file);
  }
  if (options.rows && *options.rows < widest) {
    throw InputError("a step of {} tokens is wider than --prefill {}; lower -p or drop --prefill", widest,
                     *options.rows);
  }
  const Model model = load_model(open_checkpoint(options));
  require_room(load_settings(options), model, "the deepest step", deepest + widest);
  // Filling a depth one token at a time would take long.
  const uint32_t rows = std::max(widest, std::min(deepest, default_rows(DeviceKind::Cpu)));
  Placement placement(model, load_settings(options),
                      {.context = {deepest + widest, true}, .rows = {rows, true}, .snapshots = deepest > 0 ? 1U : 0U},
                      console_observer());
  std::optional<AppendFile> trace;
  if (!options.trace_file.empty()) trace.emplace(options.trace_file);
  Engine& engine = placement.load();

  ProgressLine progress;
  const std::vector<Profile> profiles =
      profile(placement.backend(), engine, steps, depths, sampling_settings(options, model),
              std::bind_front(&ProgressLine::show, &progress));
  progress.erase();
  if (options.json) {
    print_json(profiles, placement.device_name());
  } else {
    std::ranges::for_each(profiles, print_profile);
  }
  if (trace) {
    trace->clear();
    trace->append(trace_json(profiles, engine.plan()));
  }
  return 0;
}

}  // namespace ridge
