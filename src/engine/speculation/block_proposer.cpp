#include "engine/speculation/block_proposer.h"

#include <algorithm>
#include <map>

#include "engine/block_drafts.h"

namespace ridge {
namespace {

// A drafter that overflows must cost its drafts, and not the reply.
Guess guess_of(std::span<const BlockGuess> block, const DraftTask& task) {
  Guess guess;
  for (size_t i = 0; i < std::max<size_t>(block.size(), task.count); ++i) {
    guess.tokens.push_back(i < block.size() ? block[i].token : task.writer.token);
    guess.confidences.push_back(i < block.size() ? block[i].confidence : 0);
  }
  return guess;
}

}  // namespace

// A drafter was trained on whole blocks, and spare rows cost it little, so blocks are as long as there is room for.
std::vector<uint32_t> BlockProposer::block_lengths(std::span<const DraftTask> tasks) const {
  const Capacity& capacity = engine_.capacity();
  const uint32_t share = capacity.verified_rows / tasks.size();
  std::vector<uint32_t> lengths;
  uint32_t pages = 0;
  for (const auto& [writer, count] : tasks) {
    const uint32_t rows = std::min({block_.size, share, capacity.context - writer.sequence.length()});
    lengths.push_back(std::max(rows - block_.rows_for(0), count));
    pages += writer.sequence.pages_needed(block_.rows_for(lengths.back()));
  }
  if (pages > engine_.free_pages()) std::ranges::transform(tasks, lengths.begin(), &DraftTask::count);
  return lengths;
}

std::vector<Guess> BlockProposer::propose(std::span<const DraftTask> tasks) {
  // The blocks of one pass have one length. They differ only near the end of a context or of the pages.
  std::map<uint32_t, std::vector<size_t>> by_length;
  size_t next = 0;
  for (const uint32_t length : block_lengths(tasks)) by_length[length].push_back(next++);

  std::vector<Guess> guesses(tasks.size());
  for (const auto& [length, members] : by_length) {
    const size_t most = engine_.capacity().verified_rows / block_.rows_for(length);
    for (size_t first = 0; first < members.size(); first += most) {
      const std::span batch = std::span(members).subspan(first, std::min(most, members.size() - first));
      std::vector<BlockRequest> requests;
      for (const size_t i : batch) {
        const Writer& writer = tasks[i].writer;
        requests.push_back({writer.sequence, writer.token,
                            writer.sampler != nullptr ? writer.sampler->draft_request(length) : Output{}});
      }
      const std::vector<std::vector<BlockGuess>> blocks = draft_blocks(engine_, requests, length);
      for (size_t i = 0; i < batch.size(); ++i) guesses[batch[i]] = guess_of(blocks[i], tasks[batch[i]]);
    }
  }
  return guesses;
}

}  // namespace ridge
