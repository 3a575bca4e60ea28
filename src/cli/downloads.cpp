#include "cli/downloads.h"

#include <memory>

#include "base/text_format.h"
#include "cli/console.h"
#include "model/block_drafter.h"
#include "model/model.h"
#include "model/mtp.h"
#include "runtime/opened_tower.h"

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
  if (fetch == Fetch::Nothing) return Checkpoint::open(locate_cached(name, wanted));
  if (fetch == Fetch::Headers) return open_without_download(name, wanted, hooks);
  return Checkpoint::open(locate_model(name, wanted, hooks));
}

}  // namespace

DownloadHooks download_hooks(ModelCheck check) { return with_checks(progress_hooks(), check); }

std::string name_or_path(const hub::CatalogueEntry& model) {
  if (model.store != hub::Store::HuggingFace) return model.path.string();
  return model.alias_of.empty() ? model.name : model.alias_of;
}

std::filesystem::path locate(const hub::CatalogueEntry& model, ModelCheck check) {
  model.require_usable();
  return locate_model(name_or_path(model), Wanted::Model, download_hooks(check));
}

Checkpoint open_checkpoint(const std::string& name, ModelCheck check, Fetch fetch) {
  return open(name, Wanted::Model, download_hooks(check), fetch);
}

Checkpoint open_draft_head(const std::string& name, const Checkpoint& model, Fetch fetch) {
  DownloadHooks hooks = progress_hooks();
  hooks.check_headers = [&](const Checkpoint& head) { load_model(model, {head, {}}); };
  return open(name, Wanted::DraftHead, hooks, fetch);
}

Checkpoint open_drafter(const std::string& name, const Checkpoint& model, Fetch fetch) {
  DownloadHooks hooks = progress_hooks();
  hooks.check_headers = [&](const Checkpoint& drafter) { with_block_drafter(load_model(model), model, drafter); };
  return open(name, Wanted::Drafter, hooks, fetch);
}

DownloadHooks tower_hooks(const std::filesystem::path& model) {
  DownloadHooks hooks = progress_hooks();
  hooks.check_headers = [model](const Checkpoint& tower) {
    load_tower_for(load_model(Checkpoint::open(model)), tower);
  };
  return hooks;
}

}  // namespace ridge
