// The version and commit, which the build writes.

#pragma once

namespace ridge {

// "0.1.0 (1a2b3c4d5e6f)", with "-dirty" after a commit that was edited, and no commit outside a repository.
extern const char* const kVersion;

}  // namespace ridge
