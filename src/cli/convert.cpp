// `ridge convert`: writes a model as a GGUF or HFQ file.

#include "convert/convert.h"
#include "base/error.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/files_json.h"
#include "cli/flag_groups.h"

namespace ridge {
namespace {

struct ConvertOptions {
  std::string model;
  std::string output_file;
  std::optional<std::string> recipe;
  NewFile::Existing existing = NewFile::Existing::Keep;
  uint32_t threads = 0;
  bool json = false;
};

void declare(Flags& flags, ConvertOptions& options) {
  declare_model(flags, options.model).required();
  flags.path("OUTPUT", options.output_file, "The file to write").required();
  flags.text("--type", options.recipe, "F16, Q8_0, Q4_0, Q4_K_M, HFQ4-G256 or MQ4 [as OUTPUT's name says]")
      .shown_as("TYPE");
  flags.toggle("--force", options.existing, NewFile::Existing::Replace, "Replace OUTPUT if it exists");
  declare_threads(flags, options.threads);
  declare_json(flags, options.json);
}

int run(const ConvertOptions& options) {
  const Recipe recipe = options.recipe ? Recipe::named(*options.recipe) : Recipe::of_file(options.output_file);
  recipe.check_file_name(options.output_file);
  // Before any download, so that a name which cannot be written costs nothing.
  NewFile file(options.output_file, options.existing);
  const Checkpoint checkpoint = open_checkpoint(options.model, ModelCheck::Runs);

  const InterruptWatch watch;
  ProgressLine line;
  const Conversion result =
      convert_model(checkpoint, recipe, file, options.threads, [&](std::string_view tensor, double done) {
        if (watch.interrupted()) throw Interrupted();
        line.show(tensor, done);
      });
  line.erase();
  if (result.requantised) note("the model was quantised already; converting its original would lose less");
  if (options.json) {
    print_json(result);
  } else {
    note(format_text("wrote {}: {}, {}, {:.2f} bits a weight", result.path.string(), result.recipe,
                     format_bytes(result.bytes), result.bits_per_weight));
  }
  return 0;
}

}  // namespace

Action convert_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
