// Python's two ways of formatting strings.

#pragma once

#include "text/jinja/value.h"

namespace ridge::jinja {

// pattern % values
MarkedText format_with_percent(const MarkedText& pattern, const Value& values);
// pattern.format(arguments)
MarkedText format_with_braces(const MarkedText& pattern, const Arguments& arguments);

}  // namespace ridge::jinja
