#pragma once

// The command line's side of loading a model: the template's file, and the progress and notes on standard error.

#include <optional>
#include <string>

#include "runtime/observer.h"
#include "runtime/settings.h"

namespace ridge {

// An empty name leaves the model its own template.
ChatSettings read_chat_settings(const std::string& template_file, std::optional<bool> thinking);

// While progress is shown, Ctrl-C cancels the work.
Observer console_observer(MessageSink sink);
Observer console_observer();

// Warns if the context is longer than the one that the model was trained on, which is 0 if unknown.
void note_untrained_context(uint32_t trained_context, uint32_t context, const MessageSink& sink);

// Says how the memory plan and the budget for submissions have held, if the back end can tell.
void note_usage(const Placement& placement);

}  // namespace ridge
