// `ridge render`: the prompt that a chat request becomes.

#include "base/error.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "text/chat_template.h"

namespace ridge {
namespace {

struct RenderOptions {
  std::string model;
  std::string request_file;
  std::string template_file;
  bool json = false;
};

void declare(Flags& flags, RenderOptions& options) {
  declare_model(flags, options.model);
  flags.path("REQUEST", options.request_file, "An OpenAI chat request as JSON; - is standard input");
  flags.path("--template", options.template_file, "A Jinja chat template; MODEL is then optional");
  declare_json(flags, options.json);
  ignore_load_flags(flags);
}

ChatTemplate open_template(const RenderOptions& options, bool has_model) {
  if (!has_model) return ChatTemplate(read_text_file(options.template_file));
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Nothing, Fetch::Headers);
  const Tokenizer tokenizer(checkpoint);
  if (options.template_file.empty()) return {checkpoint, tokenizer};
  return {read_text_file(options.template_file), tokenizer};
}

int run(const RenderOptions& options) {
  // A lone argument was taken for the model, but is the request.
  const bool has_model = !options.request_file.empty();
  if (options.model.empty() || (!has_model && options.template_file.empty())) {
    throw InputError("render needs a template and a request; give MODEL REQUEST.json or --template FILE REQUEST.json");
  }
  const ChatRequest request = ChatRequest::from_json(read_text_file(has_model ? options.request_file : options.model));
  const MarkedText prompt = open_template(options, has_model).render(request);
  options.json ? print_json_prompt(prompt.str()) : print(prompt.str());
  return 0;
}

}  // namespace

Action render_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
