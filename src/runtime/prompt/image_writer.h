#pragma once

// Writes a conversation's images into its prompt, as the model's family spells them.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/prompt_image.h"
#include "model/towers/image_geometry.h"
#include "runtime/request.h"
#include "text/chat_template.h"

namespace ridge {

// An image in the text of a prompt.
struct WrittenImage {
  std::shared_ptr<const ImageFile> file;
  ImageLayout layout;
  std::vector<size_t> tiles;  // the byte at which each one's rows start
};

struct TextWithImages {
  MarkedText text;
  std::vector<WrittenImage> images;
};

// Any number of threads may use one at once.
class ImageWriter {
 public:
  // Throws InputError if the tokenizer is not of the geometry's family.
  ImageWriter(const ImageGeometry& geometry, const Tokenizer& tokenizer, const ChatTemplate& chat_template);

  // What the template is given for a message: a list of parts where it can show the images, and otherwise a string that
  // still has their marks.
  Json content_of(const ChatMessage& message) const;

  // `rendered` is what the template made of that history. Throws InputError.
  TextWithImages write(const MarkedText& rendered, const std::vector<ChatMessage>& history,
                       const RequestImages& images) const;

  // The rows are placed by position and not found by their token, so no text can pass for an image.
  std::vector<uint32_t> encode(const MarkedText& text, const std::vector<WrittenImage>& written,
                               std::vector<PromptImage>& placed) const;

 private:
  bool template_shows_images(Role role) const { return role == Role::Tool ? shows_results_ : shows_users_; }
  bool shows_last_image(const ChatTemplate& chat_template, std::vector<ChatMessage> history) const;
  size_t find_placeholder(const MarkedText& text, size_t from) const;
  void append(std::string_view mark, const RequestImages& images, TextWithImages& out) const;

  ImageGeometry geometry_;
  Tokenizer tokenizer_;
  uint32_t row_token_;
  bool shows_users_ = true;
  bool shows_results_ = true;
};

}  // namespace ridge
