// Pre-tokenization.

#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/bpe/definition.h"
#include "text/unicode/regex.h"

namespace ridge {

// Normalises text and cuts it into the pieces within which bytes may merge.
class Splitter {
 public:
  using Sink = std::function<void(std::string_view piece)>;

  explicit Splitter(const BpeDefinition& definition);

  // A run of bytes that is not UTF-8 is a piece of its own.
  void split(std::string_view text, const Sink& sink) const;

 private:
  struct Step {
    std::optional<unicode::Regex> regex;
    bool drops_gaps;
    bool adds_prefix_space;
  };

  static void apply(std::span<const Step> steps, std::string_view text, const Sink& sink);

  bool applies_nfc_;
  std::vector<Step> steps_;
};

}  // namespace ridge
