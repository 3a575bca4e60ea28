#include "lab/eval.h"

#include <algorithm>

#include "base/error.h"
#include "base/terminal.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"
#include "lab/token_list.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

std::vector<uint32_t> read_tokens(const Options& options, const Checkpoint& checkpoint, const Model& model) {
  const std::string& path = options.tokens_file.empty() ? options.text_file : options.tokens_file;
  const std::string text = read_text_file(path);
  const std::string name = text_file_name(path);
  std::vector<uint32_t> tokens = options.tokens_file.empty() ? Tokenizer(checkpoint).encode(text)
                                                             : parse_token_list(text, name, model.vocabulary_size);
  if (text.empty() || tokens.empty()) throw InputError("{} holds no tokens; give at least one", name);
  require_room(load_settings(options), model, name, tokens.size());
  note_if_not_utf8(text, name);
  return tokens;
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
  }
  print_table(std::move(table), "ll");
}

}  // namespace

int eval_command(const Options& options) {
  if (options.tokens_file.empty() && options.text_file.empty()) {
    throw InputError("there is nothing to evaluate; give --tokens FILE or --text FILE");
  }
  const Checkpoint checkpoint = open_checkpoint(options);
  const Model model = load_model(checkpoint);
  const std::vector<uint32_t> tokens = read_tokens(options, checkpoint, model);
  const auto count = static_cast<uint32_t>(tokens.size());
  const Speculation speculation = options.speculations.empty() ? Speculation() : options.speculations[0];
  Placement placement(
      checkpoint, model, load_settings(options), draft_settings(options, checkpoint, speculation),
      {.context = {count, true}, .outputs = std::min({kEvalOutputs, count, options.rows.value_or(count)})},
      console_observer());

  const InterruptWatch watch;  // so that Ctrl-C leaves no partial file
  std::optional<NpyReader> reference;
  std::optional<NpyWriter> logits;
  if (!options.reference_file.empty()) reference.emplace(options.reference_file, count, model.vocabulary_size);
  if (!options.logits_file.empty()) logits.emplace(options.logits_file, count, model.vocabulary_size);

  Engine& engine = placement.load();
  ProgressLine progress;
  const auto on_progress = [&](uint32_t positions) {
    if (watch.interrupted()) throw Interrupted();
    progress.show(format_text("of {} positions", count), static_cast<double>(positions) / count);
  };
  const EvalStreams streams{logits ? &*logits : nullptr, reference ? &*reference : nullptr, on_progress};
  const Evaluation evaluation = speculation.drafts > 0 ? evaluate_drafts(engine, tokens, speculation.drafts, streams)
                                                       : evaluate(engine, tokens, streams, options.threads);
  progress.erase();
  if (logits) logits->finish();
  options.json ? print_json(evaluation) : print_evaluation(evaluation);
  return 0;
}

}  // namespace ridge
