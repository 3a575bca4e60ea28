#pragma once

// Reads lengths of time as people write them.

#include <optional>
#include <string_view>

namespace ridge {

// The seconds in "300", "-1", "1.5h" or "1m30s". The units are Go's, which Ollama's clients send: ns, us, µs, ms, s, m
// and h. Nothing if the text is no such length.
std::optional<double> parse_duration(std::string_view text);

}  // namespace ridge
