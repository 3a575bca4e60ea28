#include "cli/downloads.h"

#include <memory>

#include "base/text_format.h"
#include "cli/console.h"
#include "model/model.h"
#include "model/mtp.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

DownloadHooks progress_hooks() {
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

Checkpoint open(const std::string& name, Wanted wanted, const DownloadHooks& hooks, Fetch fetch) {
  if (fetch == Fetch::Headers) return open_without_download(name, wanted, hooks);
  return Checkpoint::open(locate_model(name, wanted, hooks));
}

}  // namespace

DownloadHooks download_hooks(ModelCheck check) {
  DownloadHooks hooks = progress_hooks();
  if (check == ModelCheck::Nothing) return hooks;
  hooks.check_settings = refuse_unsupported;
  hooks.check_headers = [check](const Checkpoint& headers) {
    load_model(headers);
    if (check == ModelCheck::Replies) static_cast<void>(Tokenizer(headers));
  };
  return hooks;
}

Checkpoint open_checkpoint(const std::string& name, ModelCheck check, Fetch fetch) {
  return open(name, Wanted::Model, download_hooks(check), fetch);
}

Checkpoint open_draft_head(const std::string& name, const Checkpoint& model, Fetch fetch) {
  DownloadHooks hooks = progress_hooks();
  hooks.check_headers = [&](const Checkpoint& head) { load_model(model, {head, {}}); };
  return open(name, Wanted::DraftHead, hooks, fetch);
}

}  // namespace ridge
