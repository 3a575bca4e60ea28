#include "base/operating_system.h"

namespace ridge {

bool is_windows() { return false; }

}  // namespace ridge
