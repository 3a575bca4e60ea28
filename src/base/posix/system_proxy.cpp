#include "base/system_proxy.h"

namespace ridge {

SystemProxy system_proxy() { return {}; }

}  // namespace ridge
