#pragma once

// Shows on standard error how the tuning and loading of a model go.

#include "runtime/observer.h"

namespace ridge {

// While progress is shown, Ctrl-C cancels the work.
Observer console_observer(MessageSink sink);
Observer console_observer();

// Says how the memory plan and the budget for submissions have held, if the back end can tell.
void note_usage(const Placement& placement);

}  // namespace ridge
