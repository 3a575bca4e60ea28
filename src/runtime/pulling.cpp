#include "runtime/pulling.h"

#include "model/model.h"
#include "runtime/prompt/vector_prompter.h"
#include "text/tokenizer.h"

namespace ridge {

DownloadHooks with_checks(DownloadHooks hooks, ModelCheck check) {
  if (check == ModelCheck::Nothing) return hooks;
  hooks.check_settings = refuse_unsupported;
  hooks.check_headers = [check](const Checkpoint& headers) {
    const ModelKind kind = load_any_model(headers).kind;
    if (check != ModelCheck::Replies) return;
    if (kind == ModelKind::Chat) {
      static_cast<void>(Tokenizer(headers));
    } else {
      VectorPrompter::open(headers);
    }
  };
  return hooks;
}

PulledFile pull_checked(std::string_view model, const DownloadHooks& hooks, ModelCheck check) {
  PulledFile pulled = pull_model(model, with_checks(hooks, check));
  if (pulled.is_companion) return pulled;
  const Checkpoint checkpoint = Checkpoint::open(pulled.path);  // a checksum does not show that the upload was whole
  if (check != ModelCheck::Nothing) refuse_unsupported(checkpoint);
  return pulled;
}

}  // namespace ridge
