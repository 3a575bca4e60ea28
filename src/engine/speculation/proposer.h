#pragma once

// The interface of all sources of drafts.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/speculation/writer.h"

namespace ridge {

struct DraftTask {
  const Writer& writer;
  uint32_t count = 0;  // at least 1, and at most as many as the proposer's survey had
};

// Guesses the tokens that follow a writer's. It keeps nothing of a reply: that is in the writer's Drafter.
class Proposer {
 public:
  virtual ~Proposer() = default;

  virtual DraftSource source() const = 0;

  // The chances of as many drafts as it could make now. It is called once a step, and leaves the device alone.
  virtual Chances survey(const Writer& writer) const = 0;

  // How many passes of the device it takes to draft so many tokens.
  virtual uint32_t passes(uint32_t /*count*/) const { return 0; }

  // A guess for each task, of at least its count. The sequences are left as they were.
  virtual std::vector<Guess> propose(std::span<const DraftTask> tasks) = 0;
};

// Those that the engine's plan allows.
std::vector<std::unique_ptr<Proposer>> make_proposers(Engine& engine);

}  // namespace ridge
