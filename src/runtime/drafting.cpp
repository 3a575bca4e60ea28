#include "runtime/drafting.h"

#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "engine/speculation/draft_vocabulary.h"
#include "model/block_drafter.h"
#include "model/mtp.h"

namespace ridge {
namespace {

using Part = DraftingModel::Part;

constexpr std::string_view kHead = "the MTP head";
constexpr std::string_view kDrafter = "the drafter";

// Empty for all of them.
std::vector<uint32_t> draft_tokens(const DraftVocabulary& vocabulary, const Checkpoint& checkpoint) {
  using enum DraftVocabulary::Kind;
  if (vocabulary.kind == All) return {};
  if (vocabulary.kind == Frequent) return frequent_tokens(vocabulary.size.value_or(kFrequentTokens));
  const Script script = vocabulary.kind == English ? Script::English
                        : vocabulary.kind == Cjk   ? Script::Cjk
                                                   : Script::Cyrillic;
  return tokens_of(script, Tokenizer(checkpoint));
}

using Attempt = std::function<std::optional<DraftingModel>(const Part&, const std::shared_ptr<const Checkpoint>&)>;

// The first of the files that gives a model. If none does, it says what was wrong with the likeliest.
std::optional<DraftingModel> first_usable(std::span<const std::filesystem::path> paths, std::string_view kind,
                                          const Attempt& attempt, const MessageSink& note) {
  Message first_failure;
  for (const std::filesystem::path& path : paths) {
    const Part part{format_text("{} {}", kind, printable_path(path)), true};
    std::optional<DraftingModel> result;
    const std::optional<Message> obstacle =
        obstacle_to([&] { result = attempt(part, std::make_shared<const Checkpoint>(Checkpoint::open(path))); });
    if (result) return result;
    if (obstacle && first_failure.empty()) first_failure = Message::format("{} is left out: {}", part.name, *obstacle);
  }
  if (!first_failure.empty()) note(first_failure);
  return std::nullopt;
}

std::optional<DraftingModel> with_head(const Checkpoint& checkpoint, const DraftSettings& drafts,
                                       const MessageSink& note) {
  if (!drafts.uses_head) return std::nullopt;
  const auto load = [&](const Part& part, const Checkpoint& head) {
    const std::vector<uint32_t> tokens = draft_tokens(drafts.vocabulary.value_or(DraftVocabulary()), checkpoint);
    return DraftingModel{.model = load_model(checkpoint, {head, tokens}), .parts = {part}};
  };
  const Part plain{std::string(kHead)};
  if (drafts.head) return load(plain, *drafts.head);

  std::optional<DraftingModel> result;
  if (!has_draft_head(checkpoint)) {
    const Attempt attempt = [&](const Part& part, const std::shared_ptr<const Checkpoint>& head) {
      return has_draft_head(*head) ? std::optional(load(part, *head)) : std::nullopt;
    };
    result = first_usable(drafts.nearby_heads, kHead, attempt, note);
  } else if (!drafts.needs_head()) {
    if (const std::optional<Message> obstacle = obstacle_to([&] { result = load(plain, checkpoint); }))
      note(Message::format("{} is left out: with it, {}", kHead, *obstacle));
  }
  return result || !drafts.needs_head() ? result : load(plain, checkpoint);
}

DraftingModel add_drafter(DraftingModel base, const Checkpoint& checkpoint, const Part& part,
                          std::shared_ptr<const Checkpoint> drafter) {
  base.model.plan = with_block_drafter(base.model, checkpoint, *drafter);
  base.drafter = std::move(drafter);
  base.parts.push_back(part);
  return base;
}

std::optional<DraftingModel> with_drafter(const Checkpoint& checkpoint, const Model& model, const DraftSettings& drafts,
                                          const MessageSink& note) {
  if (drafts.drafter) return add_drafter({model}, checkpoint, {std::string(kDrafter)}, drafts.drafter);
  const Attempt attempt = [&](const Part& part, const std::shared_ptr<const Checkpoint>& drafter) {
    return is_block_drafter(*drafter) ? std::optional(add_drafter({model}, checkpoint, part, drafter)) : std::nullopt;
  };
  return first_usable(drafts.nearby_drafters, kDrafter, attempt, note);
}

}  // namespace

std::vector<DraftingModel> drafting_models(const Checkpoint& checkpoint, const Model& model,
                                           const DraftSettings& drafts, const MessageSink& note) {
  const std::optional<DraftingModel> head = with_head(checkpoint, drafts, note);
  const std::optional<DraftingModel> block = with_drafter(checkpoint, model, drafts, note);
  std::vector<DraftingModel> ways;
  if (head && block) ways.push_back(add_drafter(*head, checkpoint, block->parts[0], block->drafter));
  if (block && !drafts.needs_head()) ways.push_back(*block);
  if (head && !drafts.drafter) ways.push_back(*head);
  if (!drafts.needs_head() && !drafts.drafter) ways.push_back({model});
  return ways;
}

std::optional<Message> obstacle_to(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const InputError& error) {
    return error.message().cause();
  } catch (const OutOfMemory& error) {
    return error.message().cause();
  }
}

}  // namespace ridge
