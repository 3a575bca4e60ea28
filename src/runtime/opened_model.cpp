#include "runtime/opened_model.h"

#include <utility>

namespace ridge {

Prompter open_prompter(const Checkpoint& checkpoint, const ChatSettings& chat) {
  const Tokenizer tokenizer(checkpoint);
  std::optional<ChatRenderer> renderer;
  if (chat.chat_template) {
    renderer.emplace(ChatTemplate(*chat.chat_template, tokenizer), chat.thinking);
  } else if (!chat.raw_only && ChatTemplate::exists_in(checkpoint)) {
    renderer.emplace(ChatTemplate(checkpoint, tokenizer), chat.thinking);
  }
  return {tokenizer, std::move(renderer), checkpoint.metadata()};
}

OpenedModel::OpenedModel(Checkpoint opened, const ChatSettings& chat)
    : checkpoint(std::move(opened)), model(load_model(checkpoint)), prompter(open_prompter(checkpoint, chat)) {}

OpenedModel::OpenedModel(Checkpoint opened, Prompter earlier)
    : checkpoint(std::move(opened)), model(load_model(checkpoint)), prompter(std::move(earlier)) {}

void OpenedModel::add_tower(const TowerSettings& settings, const MessageSink& note) {
  tower = open_tower(checkpoint, model, settings, note);
  if (!tower) return;
  try {
    prompter.see_with(tower->tower.geometry);
  } catch (const InputError& error) {
    if (tower->is_required) throw;
    note(tower_left_out(error.message().cause()));
    tower.reset();
  }
}

}  // namespace ridge
