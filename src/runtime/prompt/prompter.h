#pragma once

// Turns requests into one model's prompts, and into the rules for their replies.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/job.h"
#include "runtime/prompt/chat_renderer.h"
#include "runtime/prompt/infill.h"
#include "runtime/request.h"
#include "text/tokenizer.h"

namespace ridge {

// Each front end has a way of its own to send a raw prompt, which it may add to the remedy.
class NoChatTemplate : public InputError {
 public:
  NoChatTemplate();
};

class NoVisionTower : public InputError {
 public:
  NoVisionTower();
};

struct Prepared {
  Prompt prompt;
  std::vector<std::shared_ptr<const ImageFile>> images;  // one for each of the prompt's, whose digest is the file's
  std::string text;                                      // what its tokens were made from, with BOS if that leads them
  ReplyRules rules;
  bool thinks = false;                    // a thought is expected, which chooses the sampling defaults
  uint32_t thinking_budget = UINT32_MAX;  // 0 if thinking is off, so that a thought begun anyway ends at once
  uint32_t max_tokens = UINT32_MAX;
  std::optional<FimTokens> fim;  // if it was made from an Infill
  bool is_trimmed = false;
  std::optional<LocalTime> began;  // the request's
};

// Any number of threads may use one at once.
class Prompter {
 public:
  // Without a renderer it takes only raw prompts. The metadata may name the FIM tokens.
  Prompter(Tokenizer tokenizer, std::optional<ChatRenderer> renderer, const Metadata& metadata = {});

  // Gives it the geometry of the model's vision tower, or takes that away. No other thread may be using it. Throws
  // InputError, and changes nothing, if the tokenizer is not of that family.
  void see_with(const std::optional<ImageGeometry>& geometry);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  bool thinks() const { return renderer_ && renderer_->thinks(); }
  bool reads_clock() const { return renderer_ && renderer_->reads_clock(); }
  bool sees() const { return renderer_ && renderer_->image_writer(); }
  bool fills_middle() const { return fim_.has_value(); }

  // Throws InputError if every chat request would be refused.
  void require_chat() const;

  // Throws InputError. The context matters only to a prompt that may be trimmed.
  Prepared prepare(const Request& request, uint32_t context = UINT32_MAX) const;

  // Where a message of the chat starts among its tokens. No reply may come after that message. It is 0 if the template
  // hides the place.
  uint32_t start_of_message(Request request, const Prepared& prepared, size_t index) const;

  // How many of the request's tokens the prompt of the next turn will repeat, whatever the reply.
  uint32_t start_of_next_turn(Request request, std::span<const uint32_t> tokens) const;

 private:
  Prepared prepare_chat(const Request& request) const;
  Prepared prepare_raw(const Request& request) const;
  Prepared prepare_infill(const Request& request, uint32_t context) const;
  bool fills_hole(std::span<const uint32_t> tokens) const;
  std::vector<uint32_t> boundaries(const Prompt& prompt) const;

  Tokenizer tokenizer_;
  std::optional<ChatRenderer> renderer_;
  std::optional<FimTokens> fim_;
};

}  // namespace ridge
