// Which operating system this is.

#pragma once

namespace ridge {

// For wording and for other programs' conventions. Code that calls the system belongs in posix/ and windows/.
bool is_windows();

}  // namespace ridge
