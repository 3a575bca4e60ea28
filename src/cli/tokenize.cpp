#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/json_output.h"
#include "text/tokenizer.h"

namespace ridge {

int tokenize_command(const Options& options) {
  const std::string text = read_text_file(options.text_file);
  const std::vector<uint32_t> tokens = Tokenizer(open_checkpoint(options)).encode(text);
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

}  // namespace ridge
