// `ridge eval`: perplexity, and the divergence from saved logits.

#include "lab/eval.h"
#include "base/error.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "lab/token_list.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

struct EvalOptions {
  std::string model;
  std::string tokens_file;
  std::string text_file;
  EvalSettings settings;
  DraftOptions drafts{.settings = {.speculation = Speculation()}};
  SamplingDefaults sampling;
  bool json = false;
  LoadSettings load;
};

void declare(Flags& flags, EvalOptions& options) {
  declare_model(flags, options.model).required();
  const Flag& tokens = flags.path("--tokens", options.tokens_file, "Token ids; needs no tokenizer");
  flags.path("--text", options.text_file, "Text to tokenize").excludes(tokens);
  flags.whole("--batch", options.load.rows, 1, kLargestBatch, "The batch size; the same as --prefill");
  flags.path("--logits", options.settings.logits_file, "Write the logits as .npy: f32, one row per position");
  const Flag& against =
      flags.path("--against", options.settings.reference_file, "Compare with the logits in this .npy");
  const Flag& temperature = flags
                                .real("--temp,--temperature", options.sampling.temperature, 0, 100,
                                      "Report how many drafts those logits would accept at this temperature")
                                .needs(against);
  flags.whole("--top-k", options.sampling.top_k, 0, UINT32_MAX, "And with this top-k [as for run]").needs(temperature);
  flags.real("--top-p", options.sampling.top_p, 0, 1, "And with this top-p [as for run]").needs(temperature);
  const Flag& draft = flags.value(
      "--draft", "N", "Take the logits of the MTP head's or the drafter's Nth draft instead",
      [&](FlagValue given) { options.drafts.settings.speculation->drafts = parse_whole(given, 1, kMostDrafts); });
  const Flag& head =
      flags.path("--mtp", options.drafts.head, "That head, if the model's own file lacks it").needs(draft);
  flags.path("--drafter", options.drafts.drafter, "A block drafter to take in its place").needs(draft).excludes(head);
  declare_json(flags, options.json);
  declare_load(flags, options.load);
}

std::vector<uint32_t> read_tokens(const EvalOptions& options, const Checkpoint& checkpoint, const Model& model) {
  const std::string& path = options.tokens_file.empty() ? options.text_file : options.tokens_file;
  const std::string text = read_text_file(path);
  const std::string name = text_file_name(path);
  std::vector<uint32_t> tokens = options.tokens_file.empty() ? Tokenizer(checkpoint).encode(text)
                                                             : parse_token_list(text, name, model.vocabulary_size);
  if (text.empty() || tokens.empty()) throw InputError("{} holds no tokens; give at least one", name);
  require_room(options.load, model, name, tokens.size());
  note_if_not_utf8(text, name);
  return tokens;
}

// The drafter if one is named, and otherwise the head, with its whole vocabulary.
DraftSettings open_one_drafter(DraftOptions drafts, const Checkpoint& checkpoint) {
  if (drafts.head == kNoDrafter) throw InputError("--draft needs an MTP head or a drafter; leave out --mtp none");
  if (drafts.drafter.empty() || drafts.drafter == kNoDrafter) {
    drafts.drafter = kNoDrafter;
    drafts.settings.vocabulary = DraftVocabulary{DraftVocabulary::Kind::All};
  } else {
    drafts.head = kNoDrafter;
  }
  return open_drafts(drafts, checkpoint);
}

void print_evaluation(const Evaluation& evaluation) {
  std::vector<TableRow> table{{"positions", std::to_string(evaluation.positions)}};
  if (evaluation.perplexity) table.push_back({"perplexity", format_text("{:.4f}", *evaluation.perplexity)});
  if (const std::optional<Comparison>& comparison = evaluation.comparison) {
    if (comparison->reference_perplexity) {
      table.push_back({"reference perplexity", format_text("{:.4f}", *comparison->reference_perplexity)});
    }
    table.push_back({"mean KL", format_text("{:.4g}", comparison->mean_kl)});
    table.push_back({"max KL", format_text("{:.4g}", comparison->max_kl)});
    table.push_back({"same top token", format_text("{:.2f}%", 100 * comparison->top1_agreement)});
    if (const std::optional<Acceptance>& acceptance = comparison->acceptance) {
      table.push_back({"likeliest drafts accepted", format_text("{:.2f}%", 100 * acceptance->likeliest)});
      table.push_back({"sampled drafts accepted", format_text("{:.2f}%", 100 * acceptance->sampled)});
    }
  }
  print_table(std::move(table), "ll");
}

int run(const EvalOptions& options) {
  if (options.tokens_file.empty() && options.text_file.empty()) {
    throw InputError("there is nothing to evaluate; give --tokens FILE or --text FILE");
  }
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Runs);
  const Model model = load_model(checkpoint);
  const std::vector<uint32_t> tokens = read_tokens(options, checkpoint, model);
  EvalSettings settings = options.settings;
  settings.drafts = open_one_drafter(options.drafts, checkpoint);
  if (options.sampling.temperature) settings.sampling = with_values(with_values({}, model.sampling), options.sampling);

  const InterruptWatch watch;  // so that Ctrl-C leaves no partial file
  ProgressLine progress;
  const auto on_progress = [&](uint32_t positions) {
    if (watch.interrupted()) throw Interrupted();
    progress.show(format_text("of {} positions", tokens.size()), static_cast<double>(positions) / tokens.size());
  };
  const Evaluation evaluation =
      evaluate_model({checkpoint, model, options.load, console_observer()}, tokens, settings, on_progress);
  progress.erase();
  options.json ? print_json(evaluation) : print_evaluation(evaluation);
  return 0;
}

}  // namespace

Action eval_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
