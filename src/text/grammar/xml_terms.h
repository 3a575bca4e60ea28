// The grammar of tool calls whose values are bare text between tags.

#pragma once

#include "text/grammar/value_terms.h"
#include "text/reply/call_syntax.h"

namespace ridge::grammar {

// The parameters of a call up to and with its function's closing tag.
Term xml_parameters(Terms& terms, ValueTerms& values, const XmlTags& tags);

}  // namespace ridge::grammar
