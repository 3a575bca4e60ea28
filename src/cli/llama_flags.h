// Tells someone who types llama.cpp's flags what Ridge calls them.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/flags.h"

namespace ridge {

// Throws InputError if a word is one of llama.cpp's common flags, and not one of the command's. It must run before the
// parser, which would read -fa as the file "a" and -ngl as -n gl.
void refuse_llama_flags(std::string_view command, const Flags& flags, std::span<const std::string> words);

}  // namespace ridge
