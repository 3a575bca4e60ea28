// `ridge doctor`: what slows this machine, and how to fix it.

#include <algorithm>
#include <functional>
#include <iterator>

#include "base/resources.h"
#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/lab_json.h"
#include "cli/loading.h"
#include "cli/setting_flags.h"
#include "cli/version.h"
#include "lab/checkup.h"

namespace ridge {
namespace {

struct DoctorOptions {
  std::string model;
  bool report = false;
  bool json = false;
  LoadSettings load;
};

void declare(Flags& flags, DoctorOptions& options) {
  flags.path("--model", options.model, "Also check that this model's prefill agrees with its decode").names_model =
      true;
  declare_config(flags);
  flags.toggle("--report", options.report, true, "Print all that a bug report needs about this machine");
  declare_json(flags, options.json);
  declare_load(flags, options.load);
}

std::vector<TableRow> facts(const Diagnosis& diagnosis) {
  std::vector<TableRow> table{{"device", diagnosis.device.name},
                              {"driver", diagnosis.device.driver},
                              {"free memory", format_bytes(diagnosis.device.free_memory)}};
  for (const ListedGpu& gpu : diagnosis.gpus) table.push_back({gpu.labels(), gpu.name});
  for (const auto& [name, value] : diagnosis.details.features) table.push_back({name, value});
  if (const std::optional<Ceilings>& most = diagnosis.ceilings) {
    table.insert(table.end(), {{"bandwidth", format_text("{:.1f} GB/s", 1e-9 * most->bytes_per_second)},
                               {"arithmetic", format_text("{:.4g} TOP/s in floats, {:.4g} in int8",
                                                          1e-12 * most->float_operations_per_second,
                                                          1e-12 * most->int8_operations_per_second)},
                               {"dispatch", format_text("{:.1f} us", 1e6 * most->dispatch_seconds)}});
    table.push_back({"tuned shapes", diagnosis.tuned_shapes > 0 ? std::to_string(diagnosis.tuned_shapes)
                                                                : "none yet; a model is tuned when it first runs"});
  }
  if (diagnosis.ramp) table.push_back({"clock ramp", format_text("{:.2f} s", diagnosis.ramp->seconds)});
  for (const Agreement& agreement : diagnosis.agreements) {
    table.push_back({"prefill, kv " + agreement.kv_mode,
                     format_text("KL {:.2g} from decoding, and {:.2g} a step later; the limit is {:.2g}",
                                 agreement.prompt_kl, agreement.next_kl, agreement.limit)});
  }
  return table;
}

std::vector<TableRow> facts(const DeviceReport& report) {
  std::vector<TableRow> table{{"ridge", std::string(kVersion)},
                              {"host", format_text("{}, {} of RAM", processor_name(), format_bytes(total_memory()))}};
  for (const auto& [op, variants] : report.checks) {
    std::string failed;
    for (const auto& [name, fault] : variants) {
      if (!fault.empty()) failed += (failed.empty() ? "; not " : ", ") + name;
    }
    const auto passed = std::ranges::count_if(variants, [](const auto& variant) { return variant.second.empty(); });
    table.push_back({op + " variants", format_text("{} of {} pass their check{}", passed, variants.size(), failed)});
  }
  if (report.speeds.empty()) return table;
  table.push_back({"sample model",
                   format_text("{} of Qwen3.5 9B's {} layers, {} wide; {} of random Q4_K weights", report.size.layers,
                               SampleSize::kAllLayers, report.size.width, format_bytes(report.weight_bytes))});
  for (const BenchResult& result : report.speeds) {
    const std::optional<double> rate = result.gigabytes_per_second;
    table.push_back({format_text("{} at depth {}", result.test, result.depth),
                     format_text("{:.1f} tok/s{}", result.tokens_per_second.median,
                                 rate ? format_text(", {:.1f} GB/s", *rate) : "")});
  }
  return table;
}

void print_diagnosis(const Diagnosis& diagnosis, const std::optional<DeviceReport>& report) {
  std::vector<TableRow> table = facts(diagnosis);
  if (report) std::ranges::move(facts(*report), std::back_inserter(table));
  print_table(std::move(table), "ll");
  if (diagnosis.findings.empty()) print("\nNothing was found.\n");
  for (const Finding& finding : diagnosis.findings) {
    print("\n");
    print_table({{"found", finding.what.text(flag_name)},
                 {"cost", finding.cost.text(flag_name)},
                 {"remedy", finding.remedy.text(flag_name)}},
                "ll");
  }
}

int run(const DoctorOptions& options) {
  ProgressLine line;
  CheckupSettings settings{.makes_report = options.report, .show = std::bind_front(&ProgressLine::show, &line)};
  if (!options.model.empty()) settings.model = load_model(open_checkpoint(options.model, ModelCheck::Runs));
  const auto [diagnosis, report] = check_up(options.load, settings, console_observer());
  line.erase();
  options.json ? print_json(diagnosis, report) : print_diagnosis(diagnosis, report);
  return std::ranges::all_of(diagnosis.agreements, &Agreement::holds) ? 0 : 1;
}

}  // namespace

Action doctor_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
