#include "runtime/pulling.h"

#include "model/block_drafter.h"
#include "model/model.h"
#include "runtime/opened_tower.h"
#include "runtime/prompt/vector_prompter.h"
#include "text/tokenizer.h"

namespace ridge {

DownloadHooks with_checks(DownloadHooks hooks, ModelCheck check) {
  if (check == ModelCheck::Nothing) return hooks;
  hooks.check_settings = refuse_unsupported;
  hooks.check_headers = [check](const Checkpoint& headers) {
    const ModelKind kind = load_any_model(headers).kind;
    if (check == ModelCheck::Runs) return;
    if (kind == ModelKind::Chat) {
      static_cast<void>(Tokenizer(headers));
    } else {
      VectorPrompter::open(headers);
    }
  };
  if (check == ModelCheck::Sees) {
    hooks.check_tower = [](const Checkpoint& model, const Checkpoint& tower) {
      load_tower_for(load_model(model), tower);
    };
  }
  return hooks;
}

PulledFile pull_checked(std::string_view model, const DownloadHooks& hooks, ModelCheck check) {
  // A block drafter in a repository of its own looks like a model until its settings are read.
  DownloadHooks checking = with_checks(hooks, check);
  for (auto* hook : {&checking.check_settings, &checking.check_headers}) {
    if (!*hook) continue;
    *hook = [check_model = *hook](const Checkpoint& checkpoint) {
      if (!is_block_drafter(checkpoint)) check_model(checkpoint);
    };
  }
  PulledFile pulled = pull_model(model, checking);
  if (pulled.is_companion) return pulled;
  const Checkpoint checkpoint = Checkpoint::open(pulled.path);  // a checksum does not show that the upload was whole
  pulled.is_companion = is_block_drafter(checkpoint);
  if (check != ModelCheck::Nothing && !pulled.is_companion) refuse_unsupported(checkpoint);
  return pulled;
}

}  // namespace ridge
