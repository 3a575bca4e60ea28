// `ridge render`: the prompt that the server makes of a request.

#include "base/error.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/flag_groups.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/tower_flag.h"
#include "runtime/drafting.h"
#include "runtime/opened_model.h"
#include "server/routes.h"

namespace ridge {
namespace {

struct RenderOptions {
  std::string model;
  std::string request_file;
  std::string route = "/v1/chat/completions";
  std::string template_file;
  std::optional<bool> thinking;
  bool raw = false;
  bool json = false;
  Preset preset;
  TowerOption tower;
};

void declare(Flags& flags, RenderOptions& options) {
  declare_model(flags, options.model);
  flags.path("REQUEST", options.request_file, "The request's JSON body; - is standard input");
  const Flag& route =
      flags.path("--route", options.route, "Where a client would send it [/v1/chat/completions]").shown_as("PATH");
  flags.path("--template", options.template_file, "A Jinja or Go chat template; MODEL is then optional");
  Flag& raw = flags
                  .toggle("--raw", options.raw, true,
                          "Give the template the request's own fields, without the server's repairs")
                  .excludes(route);
  const Flag& think = flags.toggle("--think", options.thinking, true, "As for a server with this flag").excludes(raw);
  flags.toggle("--no-think", options.thinking, false, "Likewise").excludes(raw).excludes(think);
  declare_tower(flags, options.tower);
  declare_json(flags, options.json);
  declare_preset(flags, options.preset);
  raw.excludes(*flags.find("--system")).excludes(*flags.find("--message"));
  ignore_load_flags(flags);
}

Checkpoint open_headers(const std::string& model) {
  return open_checkpoint(model, ModelCheck::Nothing, Fetch::Headers);
}

// Without a model, BOS and EOS are empty.
ChatTemplate open_template(const RenderOptions& options, bool has_model) {
  if (!has_model) return ChatTemplate(read_text_file(options.template_file));
  const Checkpoint checkpoint = open_headers(options.model);
  const Tokenizer tokenizer(checkpoint);
  if (options.template_file.empty()) return {checkpoint, tokenizer};
  return {read_text_file(options.template_file), tokenizer};
}

// A model that Ridge cannot run has prompts too, but no tower.
Prompter prompter_of(const RenderOptions& options) {
  Checkpoint checkpoint = open_headers(options.model);
  const ChatSettings chat = read_chat_settings(options.template_file, options.thinking);
  const TowerSettings towers = locate_tower(options.tower, checkpoint.path(), Fetch::Headers);
  const bool may_see = towers.names_files() || has_tower(checkpoint);
  if (!may_see || obstacle_to([&] { load_model(checkpoint); })) return open_prompter(checkpoint, chat);
  OpenedModel opened(std::move(checkpoint), chat);
  opened.add_tower(towers, note);
  return std::move(opened.prompter);
}

void print_prompt(const RenderOptions& options, std::string_view text, std::span<const uint32_t> tokens = {}) {
  options.json ? print_json_prompt(text, tokens) : print(text);
}

int run(const RenderOptions& options) {
  // A lone argument was taken for the model, but is the request.
  const bool has_model = !options.request_file.empty();
  if (options.model.empty() || (!has_model && options.template_file.empty())) {
    throw InputError("render needs a template and a request; give MODEL REQUEST.json or --template FILE REQUEST.json");
  }
  const std::string body = read_text_file(has_model ? options.request_file : options.model);
  if (!unicode::is_utf8(body)) throw InputError("the request is not UTF-8 text; save it as UTF-8");
  if (options.raw) {
    const ChatRequest variables = ChatRequest::from_json(body);
    print_prompt(options, open_template(options, has_model).render(variables).str());
    return 0;
  }

  const auto read_request = [&](bool model_sees) {
    return with_preset(server::read_request(options.route, body, model_sees), options.preset);
  };
  if (has_model) {
    const Prompter prompter = prompter_of(options);
    const Prepared prepared = prompter.prepare(read_request(prompter.sees()));
    print_prompt(options, prepared.text, prepared.prompt.tokens);
    return 0;
  }
  const Request request = read_request(false);
  if (!request.is_chat())
    throw InputError("this request has a finished prompt, which no template changes; give MODEL to see it");
  print_prompt(options, ChatRenderer(open_template(options, false), options.thinking).render(request).text.str());
  return 0;
}

}  // namespace

Action render_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
