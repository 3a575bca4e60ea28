#include "cli/downloads.h"

#include <memory>

#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

bool reads_only_text(const Options& options) {
  return options.command == tokenize_command || options.command == render_command;
}

}  // namespace

DownloadHooks download_reporter() {
  const auto line = std::make_shared<ProgressLine>();
  const auto say = [line](const Message& text) {
    line->erase();
    note(text);
  };
  const auto show = [line, say](const DownloadProgress& progress) {
    if (progress.done < progress.total) {
      line->show(format_text("of {}: {}", format_bytes(progress.total), progress.file),
                 static_cast<double>(progress.done) / progress.total);
    } else {
      say(format_text("downloaded {} ({})", progress.file, format_bytes(progress.total)));
    }
  };
  return {show, say};
}

DownloadHooks checked_download(const Options& options) {
  DownloadHooks hooks = download_reporter();
  if (reads_only_text(options) || options.list_metadata || options.list_tensors) return hooks;
  const bool needs_tokenizer =
      options.command == run_command || options.command == serve_command || options.command == pull_command;
  hooks.check_settings = refuse_unsupported;
  hooks.check_headers = [needs_tokenizer](const Checkpoint& headers) {
    load_model(headers);
    if (needs_tokenizer) static_cast<void>(Tokenizer(headers));
  };
  return hooks;
}

Checkpoint open_named(const Options& options, const std::string& name, Wanted wanted, const DownloadHooks& hooks) {
  if (reads_only_text(options) || options.command == inspect_command) return open_without_download(name, wanted, hooks);
  return Checkpoint::open(locate_model(name, wanted, hooks));
}

}  // namespace ridge
