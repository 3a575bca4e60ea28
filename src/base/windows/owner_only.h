// The access list of private files and folders.

#pragma once

#include "base/windows/win32.h"

namespace ridge {

// Admits this user alone, whatever the parent folder allows. A folder passes it on to what is made in it.
// Throws Error if Windows cannot say who the user is.
SECURITY_ATTRIBUTES* owner_only();

}  // namespace ridge
