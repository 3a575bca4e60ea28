#pragma once

// A program that stays in a card's memory: it keeps the card awake, yields to other programs, and moves back in.

#include <memory>

#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

std::unique_ptr<Program> load_resident(Executor& executor, const Plan& plan, const LoadOptions& options);

}  // namespace ridge::gpu
