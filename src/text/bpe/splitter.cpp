#include "text/bpe/splitter.h"

#include "base/error.h"
#include "base/utf8.h"
#include "text/unicode/nfc.h"

namespace ridge {

Splitter::Splitter(const BpeDefinition& definition) : applies_nfc_(definition.applies_nfc) {
  constexpr size_t kMaxSteps = 64;
  if (definition.splits.size() > kMaxSteps) {
    throw InputError("the tokenizer has more than {} pre-tokenizers; use another model", kMaxSteps);
  }
  for (const SplitRule& rule : definition.splits) {
    steps_.push_back({std::nullopt, rule.drops_gaps, rule.adds_prefix_space});
    if (!rule.pattern.empty()) steps_.back().regex.emplace(rule.pattern);
  }
}

void Splitter::split(std::string_view text, const Sink& sink) const {
  while (!text.empty()) {
    const std::string_view valid = text.substr(0, unicode::valid_prefix_size(text));
    apply(steps_, applies_nfc_ ? unicode::to_nfc(valid) : valid, sink);
    size_t end = valid.size();
    while (end < text.size() && !unicode::decode(text, end).is_valid) ++end;
    apply({}, text.substr(valid.size(), end - valid.size()), sink);
    text.remove_prefix(end);
  }
}

void Splitter::apply(std::span<const Step> steps, std::string_view text, const Sink& sink) {
  if (text.empty()) return;
  if (steps.empty()) return sink(text);
  const Step& step = steps.front();
  if (step.adds_prefix_space && text.front() != ' ') return apply(steps, " " + std::string(text), sink);
  if (!step.regex) return apply(steps.subspan(1), text, sink);

  const char* done = text.data();
  for (const std::string_view match : step.regex->find_all(text)) {
    if (!step.drops_gaps) apply(steps.subspan(1), std::string_view(done, match.data() - done), sink);
    apply(steps.subspan(1), match, sink);
    done = match.data() + match.size();
  }
  if (!step.drops_gaps) apply(steps.subspan(1), text.substr(done - text.data()), sink);
}

}  // namespace ridge
