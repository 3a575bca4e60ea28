#pragma once

// The parts of messages that are not text: each becomes an image for the model, or a note that it was left out.

#include <string>
#include <string_view>

#include "runtime/request.h"

namespace ridge::server {

// Its kind, such as "image", or nothing if the part is of none of those.
std::string_view medium_of(const Json& part);

// With the bytes of an image, wherever its API keeps them in the part.
Attachment attachment_of(std::string_view medium, const Json& part);

// Leaves marks only for the images in `request.images`. It returns the words with which the reply must open if
// something was left out of the newest messages, or else nothing.
//
// A refusal would end an agent's conversation, since it sends that message again on every turn. So one is thrown only
// past a request's limits, or where the user's own message is concerned: the last has an image that cannot be read, or
// the reply has no room for a notice.
std::string settle_attachments(Request& request, bool model_sees);

// The same for a settled request, whose model has turned out not to see once it was loaded.
std::string leave_out_images(Request& request);

// The model did not write the notice, so it must neither read it back nor learn to imitate it.
std::string without_notice(std::string text);

// For a place that can hold only text.
std::string with_notes_for_attachments(ChatMessage message);

}  // namespace ridge::server
