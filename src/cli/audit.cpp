#include "lab/audit.h"

#include <algorithm>

#include "base/append_file.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/lab_json.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

std::string number(std::optional<double> value) { return value ? format_text("{:.0f}", *value) : "-"; }

void print_audit(std::span<const AuditRow> rows, bool with_shapes) {
  std::vector<TableRow> table{{"op", "variant", "kernel", "width", "threads", "wave", "registers", "spills", "shared",
                               "occupancy", "instructions", "wmma", "dot4", "loop: wmma", "dot4", "vector", "shared",
                               "memory", ""}};
  for (const AuditRow& row : rows) {
    const CompiledKernel& kernel = row.compiled;
    TableRow& cells = table.emplace_back(
        TableRow{row.op, kernel.variant, kernel.kernel, number(kernel.rows), number(kernel.threads),
                 kernel.subgroup == 0 ? "-" : number(kernel.subgroup), number(row.registers), number(row.spills),
                 number(row.shared_bytes), number(row.occupancy), number(row.instructions)});
    const auto [whole, loop] = row.code.value_or(CodeCounts{});
    for (const uint32_t count :
         {whole.matrix, whole.dot, loop.matrix, loop.dot, loop.vector, loop.shared, loop.memory}) {
      cells.push_back(row.code ? number(count) : "-");
    }
    cells.push_back(kernel.error.empty() && with_shapes ? row.shape : kernel.error);
  }
  print_table(std::move(table), "lllrrrrrrrrrrrrrrrl");
}

void write_assembly(std::span<const AuditRow> rows, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse_write(folder, error);
  std::map<std::string, uint32_t> uses;
  for (const AuditRow& row : rows) {
    const CompiledKernel& kernel = row.compiled;
    if (kernel.assembly.empty()) continue;
    std::string name = format_text("{}.{}.{}.{}", row.op, kernel.variant, kernel.kernel, kernel.rows);
    if (const uint32_t use = ++uses[name]; use > 1) name += format_text(".{}", use);
    AppendFile file(folder / (name + ".s"));
    file.clear();
    file.append(kernel.assembly);
  }
  if (uses.empty()) note("this driver shows no assembly");
}

}  // namespace

int audit_command(const Options& options) {
  AuditSettings settings{.only = options.kernels};
  if (!options.prompt_lengths.empty()) settings.widths = options.prompt_lengths;
  if (std::ranges::min(settings.widths) == 0) throw InputError("a width of 0 has no kernels; give -p widths above 0");
  const Plan plan =
      with_kv_mode(options.model.empty() ? audit_plan(options.weight_type) : load_model(open_checkpoint(options)).plan,
                   options.kv_mode.value_or(KvMode::F16));
  DeviceSetup device = load_settings(options).device;
  if (device.choice.api == DeviceChoice::Api::Auto) device.choice.api = DeviceChoice::Api::Vulkan;
  const std::unique_ptr<Backend> backend = ChosenDevice(device, note).open();

  ProgressLine line;
  const std::vector<AuditRow> rows = audit(*backend, plan, settings, [&line](double fraction) {
    line.show("compiling", fraction);
    return true;
  });
  line.erase();
  if (!options.assembly_folder.empty()) write_assembly(rows, options.assembly_folder);
  const DeviceInfo info = backend->device();
  if (options.json) {
    print_json(rows, info);
  } else {
    print(format_text("Compiler statistics for {} ({}); nothing was run.\n", info.name, info.driver));
    print_audit(rows, !options.model.empty());
  }
  return std::ranges::all_of(rows, [](const AuditRow& row) { return row.compiled.error.empty(); }) ? 0 : 1;
}

}  // namespace ridge
