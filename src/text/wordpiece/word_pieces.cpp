#include "text/wordpiece/word_pieces.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/letter_case.h"
#include "base/utf8.h"
#include "text/unicode/nfc.h"
#include "text/unicode/properties.h"

namespace ridge {
namespace {

// The blocks of Chinese characters, as the tokenizers library lists them.
constexpr auto kIdeographs = std::to_array<std::pair<char32_t, char32_t>>({{0x3400, 0x4DBF},
                                                                           {0x4E00, 0x9FFF},
                                                                           {0xF900, 0xFAFF},
                                                                           {0x20000, 0x2A6DF},
                                                                           {0x2A700, 0x2B81F},
                                                                           {0x2B920, 0x2CEAF},
                                                                           {0x2F800, 0x2FA1F}});

bool is_ascii(char32_t code) { return code < 0x80; }

bool is_ideograph(char32_t code) {
  return !is_ascii(code) && std::ranges::any_of(kIdeographs, [&](const auto& block) {
    return code >= block.first && code <= block.second;
  });
}

bool is_dropped(char32_t code) {
  return code == unicode::kReplacement || (code != '\t' && code != '\n' && code != '\r' && unicode::is_invisible(code));
}

// ASCII's symbols, such as $ and ^, count as punctuation here.
bool stands_alone(char32_t code) {
  if (!is_ascii(code)) return unicode::is_punctuation(code);
  return (code >= '!' && code <= '/') || (code >= ':' && code <= '@') || (code >= '[' && code <= '`') ||
         (code >= '{' && code <= '~');
}

bool is_of_word(char32_t code) { return !unicode::is_white_space(code) && !stands_alone(code); }

template <class Visit>
void for_each_character(std::string_view text, const Visit& visit) {
  for (size_t at = 0; at < text.size();) {
    const unicode::Character character = unicode::decode(text, at);
    visit(character.code);
    at += character.size;
  }
}

// Calls `plain` with each stretch of the text around its added tokens.
template <class Plain>
void cut_out(const AddedTokens& added, const MarkedText& text, std::vector<uint32_t>& tokens, const Plain& plain) {
  const std::string_view whole = text.str();
  size_t done = 0;
  while (const std::optional<AddedTokens::Match> match = added.next_match(text, done)) {
    plain(whole.substr(done, match->begin - done));
    tokens.push_back(match->id);
    done = match->end;
  }
  plain(whole.substr(done));
}

std::string cleaned(std::string_view text, const WordNormaliser& rules) {
  std::string result;
  for_each_character(text, [&](char32_t code) {
    if (rules.cleans && is_dropped(code)) return;
    const bool is_word = rules.parts_ideographs && is_ideograph(code);
    if (is_word) result += ' ';
    unicode::append(result, rules.cleans && unicode::is_white_space(code) ? U' ' : code);
    if (is_word) result += ' ';
  });
  return result;
}

std::string folded(const std::string& text, const WordNormaliser& rules) {
  if (unicode::skip_forward(text, 0, is_ascii) == text.size()) return rules.lowers ? lower_case(text) : text;
  std::string result;
  for_each_character(rules.strips_accents ? unicode::to_nfd(text) : text, [&](char32_t code) {
    if (rules.strips_accents && unicode::is_nonspacing_mark(code)) return;
    if (rules.lowers) {
      result += unicode::in_case(code, unicode::Case::Lower);
    } else {
      unicode::append(result, code);
    }
  });
  return result;
}

}  // namespace

WordPieces::WordPieces(WordPieceDefinition definition) : definition_(std::move(definition)), added_(definition_.added) {
  const auto index = [this](const std::vector<WordPieceDefinition::Piece>& pieces, Table& table) {
    for (const auto& [text, id] : pieces) {
      table[text] = id;
      longest_piece_ = std::max(longest_piece_, text.size());
    }
  };
  index(definition_.starts, starts_);
  index(definition_.continuations, continuations_);
  for (AddedToken& token : definition_.added_normalised) token.text = normalised(token.text);
  added_normalised_ = AddedTokens(definition_.added_normalised);
}

std::string WordPieces::normalised(std::string_view text) const {
  return folded(cleaned(text, definition_.normaliser), definition_.normaliser);
}

std::vector<uint32_t> WordPieces::encode(const MarkedText& text) const {
  std::vector<uint32_t> tokens;
  const auto mark = text.has_user_text() ? MarkedText::from_user : MarkedText::trusted;
  cut_out(added_, text, tokens, [&](std::string_view raw) {
    cut_out(added_normalised_, mark(normalised(raw)), tokens,
            [&](std::string_view plain) { encode_words(plain, tokens); });
  });
  return tokens;
}

void WordPieces::encode_words(std::string_view text, std::vector<uint32_t>& tokens) const {
  for (size_t end = 0;;) {
    const size_t begin = unicode::skip_forward(text, end, unicode::is_white_space);
    if (begin == text.size()) return;
    end = std::max(unicode::skip_forward(text, begin, is_of_word), begin + unicode::decode(text, begin).size);
    encode_word(text.substr(begin, end - begin), tokens);
  }
}

// A word with any part that no piece spells is one unknown token.
void WordPieces::encode_word(std::string_view word, std::vector<uint32_t>& tokens) const {
  const size_t before = tokens.size();
  bool is_known =
      word.size() <= definition_.longest_word || unicode::count_characters(word) <= definition_.longest_word;
  for (const Table* table = &starts_; is_known && !word.empty(); table = &continuations_) {
    std::string_view piece = word.substr(0, longest_piece_);
    auto found = table->find(piece);
    while (found == table->end() && piece.size() > 1) {
      piece.remove_suffix(1);
      found = table->find(piece);
    }
    is_known = found != table->end() && !piece.empty();
    if (is_known) tokens.push_back(found->second);
    word.remove_prefix(piece.size());
  }
  if (is_known) return;
  tokens.resize(before);
  tokens.push_back(definition_.unknown);
}

}  // namespace ridge
