#include "convert/convert.h"

#include "base/terminal.h"
#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/files_json.h"

namespace ridge {

int convert_command(const Options& options) {
  const Recipe recipe = options.recipe ? Recipe::named(*options.recipe) : Recipe::of_file(options.output_file);
  recipe.check_file_name(options.output_file);
  // Before any download, so that a name which cannot be written costs nothing.
  NewFile file(options.output_file, options.force ? NewFile::Existing::Replace : NewFile::Existing::Keep);
  const Checkpoint checkpoint = open_checkpoint(options);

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

}  // namespace ridge
