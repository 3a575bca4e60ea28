// Tells someone who types llama.cpp's flags what Ridge calls them.

#pragma once

#include <functional>
#include <string_view>

namespace ridge {

// Throws InputError if llama.cpp commonly takes this flag, which the command lacks. `has_flag` says which it has.
void refuse_llama_flag(std::string_view flag, std::string_view command,
                       const std::function<bool(std::string_view)>& has_flag);

}  // namespace ridge
