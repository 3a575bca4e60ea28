#include "server/api/attachments.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "base/base64.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "runtime/prompt/attachment_marks.h"

namespace ridge::server {
namespace {

constexpr std::string_view kImage = "image";
constexpr std::string_view kMedia[] = {kImage, "audio", "video", "file", "document"};
constexpr std::string_view kOnlyText = "this model reads only text";
constexpr std::string_view kNoticeEnd = ".]";

std::string start_of_notice(std::string_view medium) {
  return format_text("[Ridge: the {} was left out, because ", medium);
}

std::string note_of(std::string_view medium, std::string_view reason) {
  return format_text("[{} left out: {}]", medium, reason);
}

// Its bytes say what it is, whatever type a data URL claims.
std::shared_ptr<const ImageFile> open_image(const Json& source) {
  const std::string text = source.str();
  const bool is_data_url = lower_case(text.substr(0, 5)) == "data:";
  std::optional<std::string> bytes = from_base64(std::string_view(text).substr(is_data_url ? text.find(',') + 1 : 0));
  if (!bytes || bytes->empty()) {
    throw InputError(
        "the image is not in the request as base64; send its bytes, since the server opens no address, path or file "
        "id");
  }
  return std::make_shared<const ImageFile>(std::move(*bytes));
}

bool may_hold_images(const ChatMessage& message) { return message.role == Role::User || message.role == Role::Tool; }

using Failures = std::map<std::string, Message>;  // by mark

// No image is decoded until all of them are known to be within the limits.
Failures open_images(Request& request) {
  std::vector<const Attachment*> sent;
  for (const ChatMessage& message : request.messages) {
    for (const Attachment& attachment : message.attachments) {
      if (attachment.medium == kImage && may_hold_images(message)) sent.push_back(&attachment);
    }
  }
  require_few_images(sent.size());

  Failures failures;
  const auto attempt = [&](const std::string& mark, const auto& work) {
    try {
      work();
    } catch (const InputError& error) {
      failures.emplace(mark, error.message());
    }
  };
  for (const Attachment* image : sent)
    attempt(image->mark, [&] { request.images.emplace(image->mark, open_image(image->source)); });
  require_few_pixels(request.images);
  for (const auto& image : request.images)
    attempt(image.first, [&] { image.second->require_whole(request.cache_salt); });
  for (const auto& failure : failures) request.images.erase(failure.first);
  return failures;
}

// `note_for` gives nothing for an image that stays.
void write_notes(ChatMessage& message, const std::function<std::optional<std::string>(const Attachment&)>& note_for) {
  if (message.attachments.empty()) return;
  std::string leading, text;
  std::string_view rest = message.text;
  for (const Attachment& attachment : std::exchange(message.attachments, {})) {
    const size_t start = rest.find(attachment.mark);
    if (start == std::string_view::npos) continue;
    text += rest.substr(0, start);
    rest.remove_prefix(start + attachment.mark.size());
    const std::optional<std::string> note = note_for(attachment);
    if (note || !attachment.leads) {
      text += note.value_or(attachment.mark);
    } else {
      leading += attachment.mark + '\n';
      if (text.ends_with('\n')) text.pop_back();
    }
  }
  message.text = leading + text.append(rest);
}

class Settler {
 public:
  Settler(Request& request, bool model_sees)
      : request_(request), sees_(model_sees), failures_(model_sees ? open_images(request) : Failures()) {}

  std::string settle() {
    std::vector<ChatMessage>& messages = request_.messages;
    const bool continues = request_.continues_last && !messages.empty() && messages.back().role == Role::Assistant;
    has_room_ = request_.schema.is_null() && !continues;
    bool is_past = false, has_later_user = false;
    for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
      const bool is_begun_reply = continues && message == messages.rbegin();
      is_past |= message->role == Role::Assistant && !is_begun_reply;
      const bool is_new = !is_past && !is_begun_reply;
      if (is_new && message->role == Role::User && !std::exchange(has_later_user, true)) require_readable(*message);
      write_notes(*message, [&](const Attachment& attachment) -> std::optional<std::string> {
        const std::string reason = reason_to_leave_out(attachment, *message);
        if (reason.empty()) return std::nullopt;
        if (is_new) report(attachment, *message, reason);
        return note_of(attachment.medium, reason);
      });
    }
    if (medium_.empty()) return "";
    request_.log_lines.push_back(format_text("left out the newest {}, because {}", medium_, reason_));
    return has_room_ ? format_text("{}{}{}\n\n", start_of_notice(medium_), reason_, kNoticeEnd) : "";
  }

 private:
  // Empty for an image that the model will see.
  std::string reason_to_leave_out(const Attachment& attachment, const ChatMessage& message) const {
    if (!sees_) return std::string(kOnlyText);
    if (attachment.medium != kImage) return format_text("{} and images", kOnlyText);
    if (!may_hold_images(message)) return "only a user's message or a tool's result can hold one";
    const auto failure = failures_.find(attachment.mark);
    return failure == failures_.end() ? "" : failure->second.cause().text(plain_name);
  }

  void require_readable(const ChatMessage& message) const {
    size_t number = 0;
    for (const Attachment& attachment : message.attachments) {
      number += attachment.medium == kImage;
      if (const auto failure = failures_.find(attachment.mark); failure != failures_.end())
        throw InputError("cannot read image {} of the user's last message: {}", number, failure->second);
    }
  }

  void report(const Attachment& attachment, const ChatMessage& message, const std::string& reason) {
    // A program that demands one function reads only the call.
    if (message.role == Role::User && (!has_room_ || request_.required_tool) && !failures_.contains(attachment.mark))
      throw InputError("{}, so it cannot answer about the {}; send text in its place", reason, attachment.medium);
    medium_ = attachment.medium;
    reason_ = reason;
  }

  Request& request_;
  bool sees_;
  Failures failures_;
  bool has_room_ = true;     // for a notice
  std::string_view medium_;  // of what the notice names
  std::string reason_;
};

}  // namespace

std::string_view medium_of(const Json& part) {
  const std::string type = part["type"].str();
  for (const std::string_view medium : kMedia) {
    if (type.find(medium) != std::string::npos || !part[medium].is_null() ||
        !part[format_text("{}_url", medium)].is_null()) {
      return medium;
    }
  }
  return type == "container_upload" ? "file" : "";
}

Attachment attachment_of(std::string_view medium, const Json& part) {
  Json source;
  for (const Json& place : {part["image_url"]["url"], part["image_url"], part["source"]["data"], part["source"]["url"],
                            part["data"], part["image"], part["url"]}) {
    if (medium == kImage && source.is_null() && place.is_text()) source = place;
  }
  return {medium, source, attachment_mark(Digest().then(medium).then(source.str()))};
}

std::string settle_attachments(Request& request, bool model_sees) { return Settler(request, model_sees).settle(); }

std::string leave_out_images(Request& request) {
  for (ChatMessage& message : request.messages) {
    const std::vector<std::string_view> pieces = split_at_marks(message.text);
    for (size_t i = 1; i < pieces.size(); i += 2) message.attachments.push_back({kImage, {}, std::string(pieces[i])});
  }
  request.images.clear();
  return settle_attachments(request, false);
}

std::string without_notice(std::string text) {
  if (!text.starts_with("[Ridge: ")) return text;
  const size_t end = text.find(kNoticeEnd);
  const auto opens = [&](std::string_view medium) { return text.starts_with(start_of_notice(medium)); };
  if (end >= text.find('\n') || std::ranges::none_of(kMedia, opens)) return text;
  return text.erase(0, text.find_first_not_of('\n', end + kNoticeEnd.size()));
}

std::string with_notes_for_attachments(ChatMessage message) {
  write_notes(message, [](const Attachment& attachment) { return note_of(attachment.medium, kOnlyText); });
  return std::move(message.text);
}

}  // namespace ridge::server
