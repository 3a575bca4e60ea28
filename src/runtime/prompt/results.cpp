#include "runtime/prompt/results.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"

namespace ridge {
namespace {

constexpr std::string_view kMissingResult = "[no result was recorded for this call]";

// The ways to match a result with a call, the surest first. The last resort is their order.
struct Clue {
  bool id;
  bool name;
};
constexpr Clue kClues[] = {{true, true}, {true, false}, {false, true}, {false, false}};

using Key = std::pair<std::string_view, std::string_view>;

std::optional<Key> key_of(Clue clue, std::string_view id, std::string_view name) {
  if ((clue.id && id.empty()) || (clue.name && name.empty())) return std::nullopt;
  return Key(clue.id ? id : "", clue.name ? name : "");
}

class Matcher {
 public:
  // A round is the assistant's messages in a row, and all that follows before the assistant speaks again.
  void add_round(std::span<ChatMessage> turns, std::span<ChatMessage> rest) {
    std::vector<const Call*> calls;
    for (const ChatMessage& turn : turns) {
      for (const Call& call : turn.calls) calls.push_back(&call);
    }
    std::vector<bool> taken(rest.size());
    const std::vector<ChatMessage*> answers = match(calls, rest, taken);
    for (const Call* call : calls) earlier_[call->id] = call->name;

    auto answer = answers.begin();
    for (ChatMessage& turn : turns) {
      make_ids_differ(turn.calls);
      history_.push_back(turn);
      if (rest.empty() && &turn == &turns.back()) break;
      for (const Call& call : turn.calls) {
        ChatMessage* result = *answer++;
        history_.push_back({.role = Role::Tool,
                            .text = result == nullptr ? std::string(kMissingResult) : std::move(result->text),
                            .call_id = call.id,
                            .tool = call.name});
      }
    }
    for (size_t i = 0; i < rest.size(); ++i) {
      if (!taken[i]) history_.push_back(rest[i].role == Role::Tool ? as_users_text(rest[i]) : std::move(rest[i]));
    }
  }

  std::vector<ChatMessage> take() { return std::move(history_); }

 private:
  std::vector<ChatMessage*> match(const std::vector<const Call*>& calls, std::span<ChatMessage> rest,
                                  std::vector<bool>& taken) const {
    std::vector<ChatMessage*> answers(calls.size());
    for (const Clue clue : kClues) {
      std::multimap<Key, size_t> waiting;
      for (size_t i = 0; i < rest.size(); ++i) {
        // A late result of an earlier round must not be taken for another call's.
        if (taken[i] || rest[i].role != Role::Tool || (!clue.id && is_late(rest[i]))) continue;
        if (const auto key = key_of(clue, rest[i].call_id, rest[i].tool)) waiting.emplace(*key, i);
      }
      for (size_t i = 0; i < calls.size(); ++i) {
        const auto key = key_of(clue, calls[i]->id, calls[i]->name);
        if (answers[i] != nullptr || !key) continue;
        const auto found = waiting.lower_bound(*key);
        if (found == waiting.end() || found->first != *key) continue;
        answers[i] = &rest[found->second];
        taken[found->second] = true;
        waiting.erase(found);
      }
    }
    return answers;
  }

  bool is_late(const ChatMessage& result) const { return !result.call_id.empty() && earlier_.contains(result.call_id); }

  ChatMessage as_users_text(const ChatMessage& result) const {
    const std::string name = is_late(result) ? earlier_.at(result.call_id).substr(0, kLongestName) : result.tool;
    return {Role::User, (name.empty() ? "A tool" : "The tool " + name) + " returned:\n" + result.text};
  }

  // Some templates find a result's function by its id, and Ollama's clients send none.
  void make_ids_differ(std::vector<Call>& calls) {
    std::set<std::string> seen{""};
    for (Call& call : calls) {
      made_ids_ = std::max(made_ids_, calls_++);
      while (!seen.insert(call.id).second) call.id = numbered_call_id(++made_ids_);
    }
  }

  static constexpr size_t kLongestName = 256;  // any number of results may repeat it

  std::vector<ChatMessage> history_;
  std::map<std::string, std::string> earlier_;  // the names of calls, by id
  uint32_t calls_ = 0;
  uint32_t made_ids_ = 0;  // the highest number that is taken
};

}  // namespace

std::string numbered_call_id(uint32_t number) { return format_text("call{:05}", number); }

std::vector<ChatMessage> with_results_matched(std::vector<ChatMessage> messages) {
  const auto is_assistants = [](const ChatMessage& message) { return message.role == Role::Assistant; };
  Matcher matcher;
  for (auto start = messages.begin(); start != messages.end();) {
    const auto middle = std::find_if_not(start, messages.end(), is_assistants);
    const auto end = std::find_if(middle, messages.end(), is_assistants);
    matcher.add_round({start, middle}, {middle, end});
    start = end;
  }
  return matcher.take();
}

}  // namespace ridge
