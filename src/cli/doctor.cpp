#include "lab/doctor.h"

#include <algorithm>
#include <iterator>

#include "base/cache_file.h"
#include "base/resources.h"
#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/lab_json.h"
#include "cli/version.h"
#include "graph/kv_modes.h"
#include "lab/device_report.h"
#include "runtime/tuning.h"

namespace ridge {
namespace {

// In f16 and the mode that --kv names, or without it in every mode.
std::vector<Agreement> check_model(Options options) {
  const Model model = load_model(open_checkpoint(options));
  require_room(load_settings(options), model, "the check", kAgreementTokens);
  const std::optional<KvMode> asked = options.kv_mode;
  std::vector<Agreement> agreements;
  for (const KvModeInfo& mode : kv_modes()) {
    if (asked ? mode.mode != asked && mode.mode != KvMode::F16 : !allows_kv_mode(model.plan, mode.mode)) continue;
    options.kv_mode = mode.mode;
    Placement placement(model, load_settings(options),
                        {.context = {kAgreementTokens, true}, .outputs = kAgreementOutputs}, console_observer());
    Engine& engine = placement.load();
    agreements.push_back(compare_prefill_with_decode(engine, placement.load_options().precision,
                                                     agreements.empty() ? nullptr : agreements.data()));
  }
  return agreements;
}

std::vector<TableRow> facts(const Diagnosis& diagnosis) {
  std::vector<TableRow> table{{"device", diagnosis.device.name},
                              {"driver", diagnosis.device.driver},
                              {"free memory", format_bytes(diagnosis.device.free_memory)}};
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

// Its tuning has a folder of its own, so that the choices for the user's models stay as they are.
DeviceReport report_on(const ChosenDevice& device, Backend& backend, const Options& options) {
  ProgressLine line;
  const auto tune = [&](const Plan& plan, const LoadOptions& load) {
    line.erase();
    return tune_on(device, backend, plan, load,
                   {TuneSettings::Scope::Everything, quick_effort(), cache_subfolder("report")}, console_observer());
  };
  const auto show = [&line](std::string_view label, double fraction) { line.show(label, fraction); };
  return make_device_report(backend, {options.memory_limit, tune, show});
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
    print_table({{"found", finding.what}, {"cost", finding.cost}, {"remedy", finding.remedy}}, "ll");
  }
}

}  // namespace

int doctor_command(const Options& options) {
  std::vector<Agreement> agreements;
  if (!options.model.empty()) agreements = check_model(options);
  const ChosenDevice device(load_settings(options).device, note);
  const std::unique_ptr<Backend> backend = device.open();
  Diagnosis diagnosis = diagnose(*backend, "/", tuning_folder());
  const auto add = [&](const Findings& more) { std::ranges::copy(more, std::back_inserter(diagnosis.findings)); };
  add(examine_offer(list_gpus(), "/"));
  diagnosis.agreements = agreements;
  for (const Agreement& agreement : agreements) add(examine_agreement(agreement));
  std::optional<DeviceReport> report;
  if (options.report) add(report.emplace(report_on(device, *backend, options)).findings);
  options.json ? print_json(diagnosis, report) : print_diagnosis(diagnosis, report);
  return std::ranges::all_of(agreements, &Agreement::holds) ? 0 : 1;
}

}  // namespace ridge
