#include "text/grammar/grammar.h"

#include <algorithm>

#include "text/grammar/automaton.h"
#include "text/grammar/forced_text.h"
#include "text/grammar/reply_terms.h"
#include "text/reply/control_tags.h"

namespace ridge {
namespace {

using grammar::Fidelity;
using grammar::kNothing;
using grammar::Term;
using grammar::TooIntricate;

constexpr size_t kKeptMasks = 64;
constexpr size_t kKeptTerms = 1'000'000;  // beyond those that the reply so far needs

// The cached state of a reply's match. It can be thrown away, and rebuilt from the reply's text.
struct Match {
  Match(const TokenIndex& index, const ReplyRules& rules, const grammar::ReplySchemas& schemas, Fidelity fidelity)
      : reply(terms, rules, schemas, fidelity), automaton(terms, index), rest(reply.reply()) {}

  bool is_overgrown() const { return terms.size() > needed_terms + kKeptTerms; }

  grammar::Terms terms;
  grammar::ReplyTerms reply;
  grammar::Automaton automaton;
  Term rest;  // what may still come
  size_t needed_terms = 0;
  std::unordered_map<Term, std::shared_ptr<const TokenMask>> masks;
};

class ReplyGrammar final : public Grammar {
 public:
  ReplyGrammar(std::shared_ptr<const TokenIndex> index, ReplyRules rules)
      : index_(std::move(index)),
        rules_(std::move(rules)),
        schemas_(rules_),
        has_control_tags_(has_control_tags(rules_, index_->tokenizer())) {
    persevere([] { return true; });
  }

  std::span<const uint32_t> mask() override {
    mask_ = persevere([&] { return mask_of(match_->rest); });
    return *mask_;
  }

  bool allows(uint32_t token) override {
    return persevere([&] { return after(token).rest; }) != kNothing;
  }

  bool accept(uint32_t token) override {
    return move_on(persevere([&] { return after(token); }));
  }

  bool accept_if_quick(uint32_t token) override {
    if (!match_) return false;
    match_->terms.renew_allowance(grammar::kBriefWork);
    try {
      const Move move = after(token);
      return move.rest != kNothing && mask_of(move.rest) && !match_->is_overgrown() && move_on(move);
    } catch (const TooIntricate&) {
      return false;
    }
  }

  std::vector<uint32_t> forced_tokens(std::optional<uint32_t> next) override {
    if (!match_ || resort_ != Resort::None) return {};
    const std::string_view unaccepted = next && index_->is_text(*next) ? index_->tokenizer().bytes(*next) : "";
    match_->terms.renew_allowance(grammar::kBriefWork);
    const std::string text = grammar::forced_text(match_->automaton, rules_, match_->rest, text_, unaccepted);
    return grammar::likely_spelling(*index_, text);
  }

  std::set<std::string> passed_over() const override {
    std::set<std::string> keywords = schemas_.passed_over;
    if (fidelity_ >= Fidelity::NoPatterns) keywords.insert({"format", "pattern"});
    if (fidelity_ == Fidelity::AnyArguments || resort_ == Resort::AnyText) keywords.emplace(grammar::kWholeSchema);
    return keywords;
  }

 private:
  // Fallbacks for when even the loosest schemas are too expensive.
  enum class Resort {
    None,
    SingleBytes,  // allow only one-byte tokens, which is cheap and keeps the reply valid
    AnyText,
  };

  struct Move {
    Term rest = kNothing;
    std::string bytes;  // that lead there
  };

  template <class Work>
  std::invoke_result_t<Work> persevere(const Work& work) {
    while (true) {
      try {
        if (!match_ || match_->is_overgrown()) match_again();
        match_->terms.renew_allowance();
        return work();
      } catch (const TooIntricate&) {
        match_.reset();
        if (!give_way()) throw;
      }
    }
  }

  void match_again() {
    match_.reset();
    match_ = std::make_unique<Match>(*index_, rules_, schemas_, fidelity_);
    if (resort_ == Resort::AnyText) match_->rest = grammar::kAnything;
    for (const char byte : text_) {
      match_->terms.renew_allowance();
      match_->rest = match_->terms.step(match_->rest, byte).rest;
    }
    if (match_->rest == kNothing) throw TooIntricate();
    match_->needed_terms = match_->terms.size();
  }

  // Relaxes the constraints by one step. Returns false if only constraints that must be kept remain.
  bool give_way() {
    const bool has_loose_tool = !std::ranges::all_of(rules_.tools, &Tool::strict);
    if (fidelity_ == Fidelity::Whole && (has_loose_tool || (rules_.schema && !rules_.strict_schema))) {
      fidelity_ = Fidelity::NoPatterns;
    } else if (fidelity_ == Fidelity::NoPatterns && has_loose_tool) {
      fidelity_ = Fidelity::AnyArguments;
    } else if (resort_ == Resort::None) {
      resort_ =
          rules_.schema || std::ranges::any_of(rules_.tools, &Tool::strict) ? Resort::SingleBytes : Resort::AnyText;
    } else {
      return false;
    }
    return true;
  }

  Move after(uint32_t token) {
    const Tokenizer& tokenizer = index_->tokenizer();
    if (tokenizer.is_stop(token)) return {match_->terms.may_end(match_->rest) ? match_->rest : kNothing};
    if (!index_->is_text(token)) return {};
    std::string bytes(tokenizer.bytes(token));
    if (has_control_tags_ && !tokenizer.is_control(token)) disguise_closing(bytes);
    return {match_->terms.after(match_->rest, bytes), std::move(bytes)};
  }

  // A closing tag that ordinary tokens spell in free text closes nothing, so the match sees it with another last byte.
  void disguise_closing(std::string& bytes) {
    const std::string_view closing = rules_.messages->closing;
    const size_t before = std::min(text_.size(), closing.size() - 1);
    const size_t start = (text_.substr(text_.size() - before) + bytes).find(closing);
    if (start == std::string::npos) return;
    const size_t last = start + closing.size() - 1 - before;
    // Unlike JSON and tags, free text may hold a raw control character.
    if (match_->terms.after(match_->rest, bytes.substr(0, last) + "|\x01") != kNothing) bytes[last] = '|';
  }

  bool move_on(const Move& move) {
    if (move.rest == kNothing) return false;
    match_->rest = move.rest;
    text_ += move.bytes;
    return true;
  }

  std::shared_ptr<const TokenMask> mask_of(Term term) {
    if (const auto known = match_->masks.find(term); known != match_->masks.end()) return known->second;
    grammar::Automaton& automaton = match_->automaton;
    TokenMask mask = resort_ == Resort::SingleBytes ? automaton.bytes_after(term) : automaton.tokens_after(term);
    if (match_->terms.may_end(term)) {
      for (const uint32_t token : index_->tokenizer().stop_tokens()) allow(mask, token);
    }
    if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
      throw TooIntricate("the model has no token for what the schema needs next; use another schema or model");
    }
    if (match_->masks.size() == kKeptMasks) match_->masks.clear();
    return match_->masks[term] = std::make_shared<const TokenMask>(std::move(mask));
  }

  std::shared_ptr<const TokenIndex> index_;
  ReplyRules rules_;
  grammar::ReplySchemas schemas_;
  bool has_control_tags_;
  Fidelity fidelity_ = Fidelity::Whole;
  Resort resort_ = Resort::None;
  std::string text_;  // all that was accepted, as the match saw it
  std::unique_ptr<Match> match_;
  std::shared_ptr<const TokenMask> mask_;  // the one that the caller has
};

}  // namespace

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer) : index_(std::make_shared<const TokenIndex>(tokenizer)) {}

std::unique_ptr<Grammar> GrammarCompiler::compile(const ReplyRules& rules) const {
  if (rules.tools.empty() && rules.tool_choice == ToolChoice::Required) {
    throw InputError("a tool call is required, but there are no tools; declare one, or let the model choose");
  }
  if (rules.tools.empty() && !rules.schema) return nullptr;
  return std::make_unique<ReplyGrammar>(index_, rules);
}

}  // namespace ridge
