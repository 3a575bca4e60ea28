// The flags that stand for the settings in the lower layers' messages.

#pragma once

#include <string_view>

#include "base/setting.h"

namespace ridge {

std::string_view flag_name(Setting setting);

}  // namespace ridge
