#include "base/error.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"
#include "text/chat_template.h"

namespace ridge {
namespace {

ChatTemplate open_template(const Options& options, bool has_model) {
  if (!has_model) return ChatTemplate(read_text_file(options.template_file));
  const Checkpoint checkpoint = open_checkpoint(options);
  const Tokenizer tokenizer(checkpoint);
  if (options.template_file.empty()) return {checkpoint, tokenizer};
  return {read_text_file(options.template_file), tokenizer};
}

}  // namespace

int render_command(const Options& options) {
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

}  // namespace ridge
