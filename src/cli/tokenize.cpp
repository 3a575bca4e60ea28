// `ridge tokenize`: a text's token ids.

#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "runtime/prompt/vector_prompter.h"
#include "text/tokenizer.h"
#include "text/wordpiece/definition.h"

namespace ridge {
namespace {

struct TokenizeOptions {
  std::string model;
  std::string text_file;
  bool json = false;
};

void declare(Flags& flags, TokenizeOptions& options) {
  declare_model(flags, options.model).required();
  flags.path("--text", options.text_file, "The text; - is standard input").required();
  declare_json(flags, options.json);
  ignore_load_flags(flags);
}

// An embedding model's tokens have the markers that it reads a text with.
std::vector<uint32_t> tokens_of(const Checkpoint& checkpoint, std::string_view text) {
  if (!has_word_pieces(checkpoint) && model_kind(checkpoint) != ModelKind::Embedding)
    return Tokenizer(checkpoint).encode(text);
  return VectorPrompter::open(checkpoint)->encode(text);
}

int run(const TokenizeOptions& options) {
  const std::string text = read_text_file(options.text_file);
  const std::vector<uint32_t> tokens =
      tokens_of(open_checkpoint(options.model, ModelCheck::Nothing, Fetch::Headers), text);
  note_if_not_utf8(text, text_file_name(options.text_file));
  if (options.json) {
    print_json(tokens);
    return 0;
  }
  std::string line;
  for (const uint32_t token : tokens) line += (line.empty() ? "" : " ") + std::to_string(token);
  print(line + "\n");
  return 0;
}

}  // namespace

Action tokenize_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
