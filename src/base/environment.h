// Access to environment variables.

#pragma once

#include <optional>
#include <string>

namespace ridge {

// A standard environment variable, such as HF_HOME. One that is empty counts as unset.
std::optional<std::string> environment_variable(const char* name);

// Only for libraries that have no other way to be configured. No other thread may be reading the environment.
void set_environment_variable(const char* name, const std::string& value);

}  // namespace ridge
