#pragma once

// Reads a scripted reply, cut at every point.

#include <gtest/gtest.h>

#include "base/utf8.h"
#include "reply_cases.h"
#include "text/grammar/schema.h"

namespace ridge::test {

// think[...] text[...] 0:name{...}. with a full stop for a call's end.
inline std::string summary(const ReplyEvents& events) {
  using enum ReplyEvent::Kind;
  std::string result;
  for (const auto& [kind, text, call] : events) {
    if (kind == Thinking) result += "think[" + text + "]";
    if (kind == Text) result += "text[" + text + "]";
    if (kind == CallStart) result += std::to_string(call) + ":" + text;
    if (kind == CallArguments) result += text;
    if (kind == CallEnd) result += ".";
  }
  return result;
}

inline std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (size_t at = 0; at < text.size(); at += characters.back().size()) {
    characters.push_back(text.substr(at, unicode::decode(text, at).size));
  }
  return characters;
}

// Text is valid UTF-8, and a call that has ended is a JSON object.
inline bool is_well_formed(const ReplyEvents& events) {
  for (size_t i = 0; i < events.size(); ++i) {
    if (!unicode::is_utf8(events[i].text)) return false;
    if (events[i].kind != ReplyEvent::Kind::CallEnd) continue;
    const auto arguments = grammar::read_json(events.at(i - 1).text);
    if (!arguments || !arguments->is_dict()) return false;
  }
  return true;
}

// The summary, if it is the same however the reply is cut, and wherever it is broken off what there is is well formed.
inline std::string read(const ReplyRules& rules, std::string_view reply) {
  std::string whole = summary(parse(rules, {reply}));
  const std::vector<std::string_view> characters = characters_of(reply);
  EXPECT_EQ(summary(parse(rules, characters)), whole) << "character by character: " << reply;
  for (const std::string_view character : characters) {
    const size_t cut = character.data() - reply.data();
    EXPECT_EQ(summary(parse(rules, {reply.substr(0, cut), reply.substr(cut)})), whole) << cut << " of " << reply;
    EXPECT_TRUE(is_well_formed(parse(rules, {reply.substr(0, cut)}))) << cut << " of " << reply;
  }
  return whole;
}

}  // namespace ridge::test
