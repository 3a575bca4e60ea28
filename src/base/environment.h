#pragma once

#include <optional>
#include <string>

namespace ridge {

// A standard environment variable, such as HF_HOME. One that is empty counts as unset.
std::optional<std::string> environment_variable(const char* name);

// For a library that takes its settings in no other way. No other thread may be reading the environment.
void set_environment_variable(const char* name, const std::string& value);

}  // namespace ridge
