#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/lab_json.h"
#include "runtime/tuning.h"

namespace ridge {
namespace {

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
  if (tuning.record.queue) print(format_text("queue {}\n", queue_name(*tuning.record.queue)));
  if (tuning.record.copies) print(format_text("copy queue {}\n", copies_name(*tuning.record.copies)));
}

}  // namespace

int tune_command(const Options& options) {
  if (options.no_tune) throw InputError("--no-tune leaves this command nothing to do; drop it");
  const Model model = load_model(open_checkpoint(options));
  Placement placement(model, load_settings(options), {.context = {default_context(model.trained_context)}},
                      console_observer());
  if (placement.backend().instruments() == nullptr) {
    throw InputError("the CPU has nothing to tune; choose a GPU with --device vulkan");
  }
  using enum TuneSettings::Scope;
  const TuneSettings::Scope scope = options.show ? Nothing : options.reset ? Afresh : Everything;
  const Tuning tuning = tune_on(placement.device(), placement.backend(), placement.plan(), placement.load_options(),
                                {scope, options.quick ? quick_effort() : thorough_effort()}, console_observer());
  options.json ? print_json(tuning) : print_tuning(tuning);
  return 0;
}

}  // namespace ridge
