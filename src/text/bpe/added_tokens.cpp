#include "text/bpe/added_tokens.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"

namespace ridge {

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) is_first_byte_[static_cast<uint8_t>(token.text.front())] = true;
}

std::optional<uint32_t> AddedTokens::find(std::string_view text) const {
  const auto token = std::ranges::lower_bound(tokens_, text, std::less(), &AddedToken::text);
  if (token == tokens_.end() || token->text != text) return std::nullopt;
  return token->id;
}

std::optional<AddedTokens::Match> AddedTokens::next_match(const MarkedText& text, size_t from) const {
  for (size_t begin = from; begin < text.size(); ++begin) {
    if (!is_first_byte_[static_cast<uint8_t>(text.str()[begin])]) continue;
    const AddedToken* token = longest_at(text, begin);
    if (!token) continue;
    Match match{begin, begin + token->text.size(), token->id};
    if (token->strips_left) match.begin = unicode::skip_backward(text.str(), from, begin, unicode::is_white_space);
    if (token->strips_right) match.end = unicode::skip_forward(text.str(), match.end, unicode::is_white_space);
    return match;
  }
  return std::nullopt;
}

const AddedToken* AddedTokens::longest_at(const MarkedText& text, size_t begin) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (size_t i = 0; !candidates.empty() && begin + i < text.size(); ++i) {
    candidates = std::ranges::equal_range(candidates, static_cast<uint8_t>(text.str()[begin + i]), {},
                                          [i](const AddedToken& token) { return static_cast<uint8_t>(token.text[i]); });
    for (; !candidates.empty() && candidates.front().text.size() == i + 1; candidates = candidates.subspan(1)) {
      if (!candidates.front().is_control || !text.has_user_text(begin, begin + i + 1)) longest = &candidates.front();
    }
  }
  return longest;
}

}  // namespace ridge
