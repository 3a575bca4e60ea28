#pragma once

#include "text/reply/call_reader.h"

namespace ridge {

std::unique_ptr<CallReader> make_gemma_call_reader(std::span<const Tool> tools);

}  // namespace ridge
