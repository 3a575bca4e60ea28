#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/inspection.h"
#include "cli/json_output.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

void print_metadata(const Checkpoint& checkpoint) {
  std::vector<TableRow> table;
  for (const auto& [key, value] : checkpoint.metadata().entries()) table.push_back({key, describe(value)});
  print_table(std::move(table), "ll");
}

void print_tensors(const Checkpoint& checkpoint) {
  std::vector<TableRow> table;
  for (const Tensor& tensor : checkpoint.tensors()) {
    std::string shape;
    for (const uint64_t size : tensor.shape) shape += format_text("{}{}", shape.empty() ? "" : " x ", size);
    table.push_back({tensor.name, tensor.type_name, shape, format_bytes(tensor.data.size())});
  }
  print_table(std::move(table), "llrr");
}

Inspection inspect(const Options& options, const Checkpoint& checkpoint, const Model& model) {
  Placement placement(checkpoint, model, load_settings(options), draft_settings(options, checkpoint),
                      {.context = {default_context(model.trained_context)}}, console_observer());
  Inspection found{.checkpoint = checkpoint,
                   .model = model,
                   .sampling = sampling_settings(options, model),
                   .device = placement.device_name(),
                   .load_options = placement.load_options(),
                   .kv_mode = kv_mode_of(placement.plan()),
                   .state = placement.plan().state(),
                   .cpu_layers = placement.cpu_layers(),
                   .memory = placement.memory(),
                   .memory_text = placement.describe_memory()};
  for (const Tensor& tensor : checkpoint.tensors()) {
    ++found.types[tensor.type_name].tensors;
    found.types[tensor.type_name].bytes += tensor.data.size();
  }
  for (const Op& op : placement.plan().ops) {
    for (const VariantInfo& variant : placement.backend().variants(op)) {
      found.variants[std::string(op_name(op))].insert(variant.name);
    }
  }
  return found;
}

void print_inspection(const Inspection& found) {
  const Model& model = found.model;
  const StateSize& state = found.state;
  const SamplingSettings& sampling = found.sampling;
  const Capacity& capacity = found.load_options.capacity;
  std::vector<TableRow> table{
      {"path", found.checkpoint.path().string()},
      {"format", container_name(found.checkpoint.container())},
      {"architecture", model.architecture},
      {"parameters", model.parameters < 1'000'000'000 ? format_text("{:.1f} M", 1e-6 * model.parameters)
                                                      : format_text("{:.2f} B", 1e-9 * model.parameters)},
      {"layers", std::to_string(model.layers)},
      {"vocabulary", std::to_string(model.vocabulary_size)},
      {"trained context", std::to_string(model.trained_context)},
      {"bits a weight", format_text("{:.2f}", model.plan.bits_per_weight())},
  };
  for (const auto& [type, share] : found.types) {
    table.push_back({type + " tensors", format_text("{}, {}", share.tensors, format_bytes(share.bytes))});
  }
  table.insert(table.end(),
               {{"state", format_text("{} a token, {} a sequence", format_bytes(state.paged_bytes_per_token),
                                      format_bytes(state.recurrent_bytes_per_slot))},
                {"sampling", format_text("temperature {}, top-k {}, top-p {}, min-p {}", sampling.temperature,
                                         sampling.top_k, sampling.top_p, sampling.min_p)},
                {"penalties", format_text("repeat {}, presence {}, frequency {}", sampling.repeat_penalty,
                                          sampling.presence_penalty, sampling.frequency_penalty)},
                {"device", found.device},
                {"loads with", format_text("context {}, prefill {}, {} precision", capacity.context, capacity.rows,
                                           precision_name(found.load_options.precision))},
                {"memory", format_text("{} in {}", format_bytes(found.memory.total()), found.memory_text)}});
  for (const auto& [op, variants] : found.variants) {
    std::string names;
    for (const std::string& name : variants) names += (names.empty() ? "" : ", ") + name;
    table.push_back({op + " variants", names});
  }
  print_table(std::move(table), "ll");
}

}  // namespace

int inspect_command(const Options& options) {
  const Checkpoint checkpoint = open_checkpoint(options);
  if (!options.list_metadata && !options.list_tensors) {
    const Model model = load_model(checkpoint);
    const Inspection found = inspect(options, checkpoint, model);
    options.json ? print_json(found) : print_inspection(found);
  } else if (options.json) {
    print_json_listing(checkpoint, options.list_metadata, options.list_tensors);
  } else {
    if (options.list_metadata) print_metadata(checkpoint);
    if (options.list_tensors) print_tensors(checkpoint);
  }
  return 0;
}

}  // namespace ridge
