#pragma once

#include "format/hub.h"

namespace ridge {

// Shows a bar while a file arrives, and notes each that is whole.
ProgressCallback download_reporter();

}  // namespace ridge
