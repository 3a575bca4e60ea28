// Checks the kernel variants that a user has named.

#pragma once

#include <string>

#include "graph/backend.h"

namespace ridge {

// Throws InputError, which lists the choices, unless the plan has such an op and the device offers that variant of it.
void check_forced_variant(const Backend& backend, const Plan& plan, const std::string& name,
                          const std::string& variant);

}  // namespace ridge
