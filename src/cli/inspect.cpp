// `ridge inspect`: a model's description and memory plan, or its metadata and tensors.

#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/tower_flag.h"
#include "lab/inspection.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

struct InspectOptions {
  std::string model;
  bool lists_metadata = false;
  bool lists_tensors = false;
  bool json = false;
  LoadSettings load;
  SamplingChoices sampling;
  DraftOptions drafts;
  TowerOption tower;
};

void declare(Flags& flags, InspectOptions& options) {
  declare_model(flags, options.model).required();
  flags.toggle("--metadata", options.lists_metadata, true,
               "List the metadata instead, even of a model that cannot run");
  flags.toggle("--tensors", options.lists_tensors, true, "List the tensors instead, likewise");
  declare_tower(flags, options.tower);
  declare_json(flags, options.json);
  declare_load(flags, options.load);
  declare_sampling(flags, options.sampling);
  declare_drafts(flags, options.drafts);
}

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

std::string describe_parameters(uint64_t count) {
  return count < 1'000'000'000 ? format_text("{:.1f} M", 1e-6 * count) : format_text("{:.2f} B", 1e-9 * count);
}

std::string describe_tower(const OpenedTower& opened) {
  const Tower& tower = opened.tower;
  return format_text("{}, {} parameters, up to {} tokens {}{}", tower.family, describe_parameters(tower.parameters),
                     tower.geometry.most_tokens, tower.geometry.sizing == ImageSizing::Tiled ? "a tile" : "an image",
                     opened.file ? ", in " + opened.path.string() : "");
}

std::vector<TableRow> chat_rows(const Inspection& found) {
  const StateSize& state = found.state;
  const SamplingSettings& sampling = found.sampling;
  return {{"state", format_text("{} a token, {} a sequence", format_bytes(state.paged_bytes_per_token),
                                format_bytes(state.recurrent_bytes_per_slot))},
          {"sampling", format_text("temperature {}, top-k {}, top-p {}, min-p {}", sampling.temperature, sampling.top_k,
                                   sampling.top_p, sampling.min_p)},
          {"penalties", format_text("repeat {}, presence {}, frequency {}", sampling.repeat_penalty,
                                    sampling.presence_penalty, sampling.frequency_penalty)}};
}

std::vector<TableRow> vector_rows(const Model& model) {
  if (model.kind == ModelKind::Reranking) return {{"gives", "a score for reranking"}};
  const char* pooling = model.pooling == Pooling::Mean    ? "the mean of all tokens"
                        : model.pooling == Pooling::First ? "the first token"
                                                          : "the last token";
  return {{"gives", format_text("an embedding of {} dimensions, from {}", model.plan.vector.width, pooling)}};
}

void print_inspection(const Inspection& found) {
  const Model& model = found.model;
  const Capacity& capacity = found.load_options.capacity;
  std::vector<TableRow> table{
      {"path", found.checkpoint.path().string()},
      {"format", container_name(found.checkpoint.container())},
      {"architecture", model.architecture},
      {"parameters", describe_parameters(model.parameters)},
      {"layers", std::to_string(model.layers)},
      {"vocabulary", std::to_string(model.vocabulary_size)},
      {"trained context", std::to_string(model.trained_context)},
      {"bits a weight", format_text("{:.2f}", model.plan.bits_per_weight())},
  };
  for (const auto& [type, share] : found.types) {
    table.push_back({type + " tensors", format_text("{}, {}", share.tensors, format_bytes(share.bytes))});
  }
  std::ranges::move(model.kind == ModelKind::Chat ? chat_rows(found) : vector_rows(model), std::back_inserter(table));
  if (found.tower) table.push_back({"vision tower", describe_tower(*found.tower)});
  table.insert(table.end(), {{"device", found.device},
                             {"loads with", format_text("context {}, prefill {}, {} precision", capacity.context,
                                                        capacity.rows, precision_name(found.load_options.precision))}});
  for (const Inspection::Part& part : found.parts)
    table.push_back({"memory", format_text("{} in {}", format_bytes(part.memory.total()), part.memory_text)});
  for (const auto& [op, variants] : found.variants) {
    std::string names;
    for (const std::string& name : variants) names += (names.empty() ? "" : ", ") + name;
    table.push_back({op + " variants", names});
  }
  print_table(std::move(table), "ll");
}

int run(const InspectOptions& options) {
  const bool lists = options.lists_metadata || options.lists_tensors;
  const Checkpoint checkpoint =
      open_checkpoint(options.model, lists ? ModelCheck::Nothing : ModelCheck::Runs, Fetch::Headers);
  if (!lists) {
    const Model model = load_any_model(checkpoint);
    Inspection found = inspect({checkpoint, model, options.load, console_observer()},
                               open_drafts(options.drafts, checkpoint, Fetch::Headers),
                               locate_tower(options.tower, checkpoint.path(), Fetch::Headers));
    found.sampling = sampling_settings(model, options.sampling);
    note_untrained_context(model.trained_context, found.load_options.capacity.context, note);
    options.json ? print_json(found) : print_inspection(found);
  } else if (options.json) {
    print_json_listing(checkpoint, options.lists_metadata, options.lists_tensors);
  } else {
    if (options.lists_metadata) print_metadata(checkpoint);
    if (options.lists_tensors) print_tensors(checkpoint);
  }
  return 0;
}

}  // namespace

Action inspect_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
