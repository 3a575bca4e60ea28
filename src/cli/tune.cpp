// `ridge tune`: a thorough search for a model's fastest kernels, or the stored result.

#include <algorithm>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/lab_json.h"
#include "cli/loading.h"
#include "lab/model_tuning.h"

namespace ridge {
namespace {

struct TuneOptions {
  std::string model;
  bool quick = false;
  TuneSettings::Scope scope = TuneSettings::Scope::Everything;
  bool json = false;
  LoadSettings load;
};

void declare(Flags& flags, TuneOptions& options) {
  using enum TuneSettings::Scope;
  declare_model(flags, options.model).required();
  const Flag& quick = flags.toggle("--quick", options.quick, true, "Search only as long as a model's first run does");
  const Flag& reset = flags.toggle("--reset", options.scope, Afresh, "Also try the variants that have crashed Ridge");
  flags.toggle("--show", options.scope, Nothing, "Print the stored choices, and measure nothing")
      .excludes(quick)
      .excludes(reset);
  declare_json(flags, options.json);
  declare_load(flags, options.load);
}

void print_tuning(const Tuning& tuning) {
  for (const auto& [key, shape] : tuning.record.shapes) {
    print(key + "\n");
    std::vector<TableRow> table;
    uint32_t first = 1;
    for (const VariantChoice& range : shape.ranges()) {
      const bool last = range.most_rows == shape.choices.back().most_rows;
      table.push_back({"", last ? format_text("from {}", first) : format_text("{} to {}", first, range.most_rows),
                       range.variant,
                       format_text("{:.1f} us at {}", 1e6 * shape.chosen_seconds(range), range.most_rows)});
      first = range.most_rows + 1;
    }
    print_table(std::move(table), "lllr");
  }
  if (tuning.record.shapes.empty()) note("this model has not been tuned on this device with these flags");
  if (tuning.rows) print(format_text("prefill {}\n", *tuning.rows));
  for (const auto& [name, value] : tuning.record.device_settings) {
    std::string words = name;
    std::ranges::replace(words, '_', ' ');
    print(format_text("{} {}\n", words, value));
  }
}

void print_comparison(const ApiComparison& comparison) {
  std::vector<TableRow> table{{"API", "prefill tok/s", "decode tok/s", "turn"}};
  std::string faults;
  for (const auto& [name, result] : {std::pair("vulkan", comparison.vulkan), {"hip", comparison.hip}}) {
    if (result.fault.empty()) {
      table.push_back({name, format_text("{:.1f}", result.prefill_speed), format_text("{:.1f}", result.decode_speed),
                       format_text("{:.2f} s", result.turn_seconds())});
    } else {
      faults += format_text("{} fails: {}\n", name, result.fault);
    }
  }
  print("\n");
  print_table(std::move(table), "lrrr");
  print(format_text("{}A turn reads {} tokens and writes {}. For this model, --device auto takes {}.\n", faults,
                    kTurnPromptTokens, kTurnReplyTokens, device_label({comparison.winner()})));
}

int run(const TuneOptions& options) {
  if (!options.load.tunes) throw InputError("--no-tune leaves this command nothing to do; drop it");
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Runs);
  const Model model = load_any_model(checkpoint);
  const auto [tunings, apis] =
      tune_model({checkpoint, model, options.load, console_observer()},
                 {.scope = options.scope, .effort = options.quick ? quick_effort() : thorough_effort()});
  for (const Tuning& tuning : tunings) {
    if ((tunings.size() > 1 || apis) && !options.json)
      print(format_text("On {}{}:\n", tuning.record.hardware, apis ? ", through " + tuning.record.backend : ""));
    options.json ? print_json(tuning) : print_tuning(tuning);
  }
  if (apis) options.json ? print_json(*apis) : print_comparison(*apis);
  return 0;
}

}  // namespace

Action tune_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
