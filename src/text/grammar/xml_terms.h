// The grammar of tool calls in Qwen's XML format.

#pragma once

#include "text/grammar/value_terms.h"

namespace ridge::grammar {

// The parameters of a call in the XML form, up to and with its </function>.
Term xml_parameters(Terms& terms, ValueTerms& values);

}  // namespace ridge::grammar
