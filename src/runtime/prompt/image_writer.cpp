#include "runtime/prompt/image_writer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/setting.h"
#include "runtime/prompt/attachment_marks.h"
#include "runtime/prompt/template_habits.h"

namespace ridge {
namespace {

constexpr size_t kNowhere = std::string::npos;

[[noreturn]] void refuse_lost_image() {
  throw InputError("the chat template leaves out or repeats an image; give {} FILE", Setting::Template);
}

}  // namespace

// Gemma 3's GGUF files may lack the token. Any will do, since its embedding is replaced.
ImageWriter::ImageWriter(const ImageGeometry& geometry, const Tokenizer& tokenizer, const ChatTemplate& chat_template)
    : geometry_(geometry), tokenizer_(tokenizer), row_token_(tokenizer.find(geometry.markers.row).value_or(0)) {
  if (!tokenizer.find(geometry.markers.in_template)) {
    throw InputError("the model's tokenizer has no {}, which its vision tower needs; use the tower's own model",
                     geometry.markers.in_template);
  }
  const Call call{"call00001", "probe", Json::object()};
  shows_users_ = shows_last_image(chat_template, {{Role::User}});
  shows_results_ = shows_last_image(chat_template, {{Role::User, "A"},
                                                    {.role = Role::Assistant, .calls = {call}},
                                                    {.role = Role::Tool, .call_id = call.id, .tool = call.name}});
}

bool ImageWriter::shows_last_image(const ChatTemplate& chat_template, std::vector<ChatMessage> history) const {
  constexpr std::string_view kWords = "730808";
  history.back().text = format_text("{}\n{}", kWords, attachment_mark({}));
  try {
    const MarkedText text = render_history(chat_template, history, {}, std::bind_front(&ImageWriter::content_of, this));
    const size_t place = find_placeholder(text, 0);
    return text.str().find(kWords) != kNowhere && place != kNowhere && find_placeholder(text, place + 1) == kNowhere;
  } catch (const InputError&) {
    return false;
  }
}

Json ImageWriter::content_of(const ChatMessage& message) const {
  const std::vector<std::string_view> pieces = split_at_marks(message.text);
  if (pieces.size() == 1 || !template_shows_images(message.role)) {
    std::string text;
    for (const std::string_view piece : pieces) text += piece;
    return text;
  }
  std::vector<Json> parts;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (pieces[i].empty()) continue;
    parts.push_back(i % 2 == 0 ? Json{{"type", "text"}, {"text", pieces[i]}} : Json{{"type", "image"}});
  }
  return parts;
}

size_t ImageWriter::find_placeholder(const MarkedText& text, size_t from) const {
  const std::string_view placeholder = geometry_.markers.in_template;
  size_t place = text.str().find(placeholder, from);
  while (place != kNowhere && text.has_user_text(place, place + placeholder.size()))
    place = text.str().find(placeholder, place + 1);
  return place;
}

void ImageWriter::append(std::string_view mark, const RequestImages& images, TextWithImages& out) const {
  const auto found = images.find(mark);
  if (found == images.end() || out.images.size() == kMostImages) refuse_lost_image();
  WrittenImage image{found->second, geometry_.layout_of(found->second->size())};
  const std::vector<std::string> texts = geometry_.texts_around(image.layout);
  for (uint32_t tile = 0; tile < image.layout.tiles(); ++tile) {
    out.text.append(texts[tile]);
    image.tiles.push_back(out.text.size());
    for (uint32_t row = 0; row < image.layout.tile_tokens(); ++row) out.text.append(tokenizer_.bytes(row_token_));
  }
  out.text.append(texts.back());
  out.images.push_back(std::move(image));
}

TextWithImages ImageWriter::write(const MarkedText& rendered, const std::vector<ChatMessage>& history,
                                  const RequestImages& images) const {
  std::vector<std::string_view> shown;  // the marks for which the template has written placeholders
  for (const ChatMessage& message : history) {
    if (!template_shows_images(message.role)) continue;
    const std::vector<std::string_view> pieces = split_at_marks(message.text);
    for (size_t i = 1; i < pieces.size(); i += 2) shown.push_back(pieces[i]);
  }

  const ImageMarkers& markers = geometry_.markers;
  const std::string_view text = rendered.str();
  TextWithImages out;
  auto next_shown = shown.begin();
  std::string_view mark = find_mark(text);
  size_t placeholder = find_placeholder(rendered, 0);
  for (size_t done = 0;;) {
    const size_t start = std::min(placeholder, static_cast<size_t>(mark.data() - text.data()));
    out.text.append(rendered, done, start);
    if (start == text.size()) break;
    if (start == placeholder) {
      if (next_shown == shown.end()) refuse_lost_image();
      append(*next_shown++, images, out);
      done = start + markers.in_template.size();
      placeholder = find_placeholder(rendered, done);
    } else {
      out.text.append(markers.opening);
      append(mark, images, out);
      out.text.append(markers.closing);
      done = start + mark.size();
      mark = find_mark(text, done);
    }
  }
  if (next_shown != shown.end()) refuse_lost_image();
  return out;
}

std::vector<uint32_t> ImageWriter::encode(const MarkedText& text, const std::vector<WrittenImage>& written,
                                          std::vector<PromptImage>& placed) const {
  std::vector<uint32_t> tokens;
  size_t done = 0;
  const auto encode_up_to = [&](size_t end) {
    const MarkedText piece = text.slice(done, end);
    std::ranges::copy(done == 0 ? tokenizer_.encode(piece) : tokenizer_.encode_continuation(piece),
                      std::back_inserter(tokens));
    tokenizer_.ensure_bos(tokens);
  };
  for (const WrittenImage& image : written) {
    const uint32_t rows = image.layout.tile_tokens();
    placed.push_back({.digest = image.file->digest()});
    for (const size_t start : image.tiles) {
      encode_up_to(start);
      placed.back().runs.push_back({static_cast<uint32_t>(tokens.size()), rows, image.layout.token_columns});
      tokens.insert(tokens.end(), rows, row_token_);
      done = start + rows * tokenizer_.bytes(row_token_).size();
    }
  }
  encode_up_to(text.size());
  return tokens;
}

}  // namespace ridge
