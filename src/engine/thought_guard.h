#pragma once

// Keeps a turn from ending inside a thought, where it would have no answer.

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "engine/sampler.h"
#include "text/reply/reply_parser.h"
#include "text/tokenizer.h"

namespace ridge {

class ThoughtGuard {
 public:
  // `ending` is the text that closes a thought.
  ThoughtGuard(Tokenizer tokenizer, std::string ending);

  // The next token of the reply that the parser is reading. A stop token in a thought is most often one that the model
  // quotes, so another is drawn. A model that keeps trying to stop has its thought closed, and is asked for an answer.
  uint32_t draw(Sampler& sampler, const Candidates& candidates, const Sampler::ReadLogits& read_logits,
                const ReplyParser& parser);

  // The next tokens will close the thought.
  void close_thought();
  size_t closing_size() const { return closing_.size(); }

 private:
  Tokenizer tokenizer_;
  std::vector<uint32_t> closing_;
  std::deque<uint32_t> forced_;
  bool has_closed_ = false;
  uint32_t redraws_ = 0;  // since the start, or since the thought was closed
};

}  // namespace ridge
