#pragma once

// No field of a request is dropped in silence: it is read, cannot change the answer, is refused, or is logged.

#include <initializer_list>
#include <string_view>

#include "base/message.h"
#include "runtime/request.h"

namespace ridge::server {

// `known` lists, with spaces between them, the members that the caller reads, refuses, or knows to be harmless. Any
// other is refused if it is a setting of another server's that is switched on, and is logged if it is not known at all.
void screen_fields(const Json& object, std::initializer_list<std::string_view> known, Request& request);

// Throws InputError unless the member is null, false, or an empty string or list.
void refuse_field(const Json& object, std::string_view name, const Message& remedy);

}  // namespace ridge::server
