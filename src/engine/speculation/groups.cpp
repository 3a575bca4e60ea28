// The speculator's step for replies that pass through the stages in groups, one behind another.

#include <algorithm>
#include <deque>
#include <optional>

#include "engine/speculation/speculator.h"
#include "measure/stopwatch.h"

namespace ridge {

struct Speculator::Group {
  std::deque<Writer> writers;  // copies, which move on to each token that they draw
  size_t moved_on = 0;         // how many did so in the latest pass
  std::vector<Share> shares;
  std::optional<Engine::Submission> submission;

  void add(const Writer& original) {
    Writer& writer = writers.emplace_back(original);
    writer.draw = [this, &original, &writer](const Candidates& candidates, const Sampler::ReadLogits& read_logits) {
      const std::optional<uint32_t> token = original.draw(candidates, read_logits);
      writer.token = token.value_or(0);
      writer.output.reset();
      moved_on += token ? 1 : 0;
      return token;
    };
  }

  bool can_go_on(uint32_t free_pages) const {
    uint32_t pages = 0;
    for (const Writer& writer : writers) pages += writer.sequence.pages_needed(1);
    return moved_on == writers.size() && pages <= free_pages;
  }
};

uint64_t Speculator::step_in_groups(std::span<const Writer> writers, const std::function<void()>& meanwhile,
                                    const std::function<bool()>& goes_on) {
  std::vector<Group> groups(std::min<size_t>(engine_.stages(), writers.size()));
  for (size_t i = 0; i < writers.size(); ++i) groups[i % groups.size()].add(writers[i]);
  for (Group& group : groups) send_ahead(group);

  // Once one group stops, the others end the pass that they are in.
  uint64_t tokens = 0;
  bool is_ending = false;
  Stopwatch stopwatch;
  for (size_t turn = 0; groups[turn].submission; turn = (turn + 1) % groups.size()) {
    Group& group = groups[turn];
    draw_group(group, meanwhile);
    const double seconds = stopwatch.lap() / group.shares.size();
    for (const Share& share : group.shares) count_pass(share, 1, seconds);
    tokens += group.shares.size();
    is_ending = is_ending || !group.can_go_on(engine_.free_pages()) || !goes_on();
    if (!is_ending) send_ahead(group);
  }
  return tokens;
}

void Speculator::send_ahead(Group& group) {
  std::vector<Feed> feeds;
  feeds.reserve(group.writers.size());
  group.shares.clear();
  group.shares.reserve(group.writers.size());
  for (const Writer& writer : group.writers) {
    const auto row = static_cast<uint32_t>(feeds.size());
    const Share& share = group.shares.emplace_back(Share{writer, {}, row, {writer.token}, writer.output});
    feeds.push_back({writer.sequence, share.tokens, share.outputs()});
  }
  group.moved_on = 0;
  group.submission.emplace(engine_.send_ahead(feeds));
}

void Speculator::draw_group(Group& group, const std::function<void()>& meanwhile) {
  group.submission->pick(ask_late(group.shares));
  if (meanwhile) meanwhile();
  const std::vector<Candidates> found = group.submission->wait();
  for (const Share& share : group.shares) draw_tokens(share, *group.submission, found);
  group.submission.reset();
}

}  // namespace ridge
