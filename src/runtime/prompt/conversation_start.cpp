#include "runtime/prompt/conversation_start.h"

#include <ranges>
#include <span>
#include <vector>

#include "runtime/prompt/outline.h"

namespace ridge {
namespace {

// The store holds a time as a spelling of one token: the seconds since this day, which last until the year 2156.
constexpr LocalTime kEpoch = std::chrono::local_days(std::chrono::year(2020) / 1 / 1);

Digest without_messages(const Request& request) { return Digest().then("conversation start").then(request.cache_salt); }

// Agents rewrite their system prompt as they go.
Digest with_message(Digest history, const ChatMessage& message) {
  if (message.role == Role::System) return history;
  const Digest gist = gist_of(message);
  return history.then(std::as_bytes(std::span(&gist, 1)));
}

}  // namespace

LocalTime conversation_start(const Request& request, SpellingStore& store) {
  std::vector<Digest> replies;
  Digest history = without_messages(request);
  for (const ChatMessage& message : request.messages) {
    history = with_message(history, message);
    if (message.role == Role::Assistant) replies.push_back(history);
  }
  for (const Digest place : std::views::reverse(replies)) {
    const std::vector<SpellingStore::Found> known = store.find(place);
    if (known.empty() || known.back().spelling->tokens.empty()) continue;
    const Spelling& latest = *known.back().spelling;
    store.note_use(latest, {});
    return kEpoch + std::chrono::seconds(latest.tokens.front());
  }
  return local_time_now();
}

DatedTurn::DatedTurn(const Request& request, LocalTime began) : history_(without_messages(request)), began_(began) {
  std::span<const ChatMessage> messages = request.messages;
  if (request.continues_reply()) {
    begun_text_ = messages.back().text;
    messages = messages.first(messages.size() - 1);
  }
  for (const ChatMessage& message : messages) history_ = with_message(history_, message);
}

void DatedTurn::remember(ChatMessage reply, SpellingStore& store) const {
  if (began_ < kEpoch) return;  // the clock has not been set
  reply.text.insert(0, begun_text_);
  store.add({with_message(history_, reply), {static_cast<uint32_t>((began_ - kEpoch).count())}});
}

}  // namespace ridge
