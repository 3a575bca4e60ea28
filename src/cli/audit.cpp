// `ridge audit`: the driver's statistics for every kernel.

#include <algorithm>

#include "base/append_file.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/lab_json.h"
#include "lab/audit.h"

namespace ridge {
namespace {

struct AuditOptions {
  std::string model;
  std::vector<uint32_t> batch_sizes{1, 8, 512};
  WeightType weight_type = WeightType::Q4_K;
  std::string assembly_folder;
  bool json = false;
  LoadSettings load;
};

void declare(Flags& flags, AuditOptions& options) {
  const Flag& model = declare_model(flags, options.model);
  flags.lengths("-p,--widths", options.batch_sizes, "Batch sizes to compile for [1,8,512]");
  flags
      .value("--type", "TYPE", "Without a model: the weight type [Q4_K]",
             [&](FlagValue given) { options.weight_type = parse_weight_type(given); })
      .excludes(model);
  flags.path("--assembly", options.assembly_folder, "Write each kernel's machine code into this folder")
      .shown_as("FOLDER");
  declare_json(flags, options.json);
  declare_load(flags, options.load);
}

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

int run(const AuditOptions& options) {
  if (std::ranges::min(options.batch_sizes) == 0)
    throw InputError("a batch size of 0 has no kernels; give -p sizes above 0");
  const Plan plan = options.model.empty() ? audit_plan(options.weight_type)
                                          : load_model(open_checkpoint(options.model, ModelCheck::Runs)).plan;

  ProgressLine line;
  const auto [device, rows] = audit_device(options.load, plan, options.batch_sizes, note, [&line](double fraction) {
    line.show("compiling", fraction);
    return true;
  });
  line.erase();
  if (!options.assembly_folder.empty()) write_assembly(rows, options.assembly_folder);
  if (options.json) {
    print_json(rows, device);
  } else {
    print(format_text("Compiler statistics for {} ({}); nothing was run.\n", device.name, device.driver));
    print_audit(rows, !options.model.empty());
  }
  return std::ranges::all_of(rows, [](const AuditRow& row) { return row.compiled.error.empty(); }) ? 0 : 1;
}

}  // namespace

Action audit_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
