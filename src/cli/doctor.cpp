#include "lab/doctor.h"

#include <algorithm>

#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/devices.h"
#include "cli/lab_json.h"
#include "cli/loading.h"
#include "cli/tuning.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

// In f16 and the mode that --kv names, or without it in every mode.
std::vector<Agreement> check_model(Options options) {
  const Model model = load_model(open_checkpoint(options));
  require_room(options, model, "the check", kAgreementTokens);
  const std::optional<KvMode> asked = options.kv_mode;
  std::vector<Agreement> agreements;
  for (const KvModeInfo& mode : kv_modes()) {
    if (asked ? mode.mode != asked && mode.mode != KvMode::F16 : !allows_kv_mode(model.plan, mode.mode)) continue;
    options.kv_mode = mode.mode;
    Placement placement(options, model, {.context = {kAgreementTokens, true}, .outputs = kAgreementOutputs});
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
    table.insert(
        table.end(),
        {{"bandwidth", format_text("{:.1f} GB/s", 1e-9 * most->bytes_per_second)},
         {"arithmetic", format_text("{:.4g} TOP/s in floats, {:.4g} in int8", 1e-12 * most->float_operations_per_second,
                                    1e-12 * most->int8_operations_per_second)},
         {"dispatch", format_text("{:.1f} us", 1e6 * most->dispatch_seconds)},
         {"tuned shapes", diagnosis.tuned_shapes > 0 ? std::to_string(diagnosis.tuned_shapes)
                                                     : "none, so no variant is checked; run `ridge tune MODEL`"}});
  }
  if (diagnosis.ramp) table.push_back({"clock ramp", format_text("{:.2f} s", diagnosis.ramp->seconds)});
  for (const Agreement& agreement : diagnosis.agreements) {
    table.push_back({"prefill, kv " + agreement.kv_mode,
                     format_text("KL {:.2g} from decoding, and {:.2g} a step later; the limit is {:.2g}",
                                 agreement.prompt_kl, agreement.next_kl, agreement.limit)});
  }
  return table;
}

void print_diagnosis(const Diagnosis& diagnosis) {
  print_table(facts(diagnosis), "ll");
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
  Diagnosis diagnosis =
      diagnose(*open_backend(options.device, options.threads, options.queue_mode), "/", tuning_folder());
  for (Finding& finding : examine_offer(vulkan_devices(), "/")) diagnosis.findings.push_back(std::move(finding));
  diagnosis.agreements = agreements;
  for (const Agreement& agreement : agreements) {
    for (Finding& finding : examine_agreement(agreement)) diagnosis.findings.push_back(std::move(finding));
  }
  options.json ? print_json(diagnosis) : print_diagnosis(diagnosis);
  return std::ranges::all_of(agreements, &Agreement::holds) ? 0 : 1;
}

}  // namespace ridge
