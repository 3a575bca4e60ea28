#pragma once

// Uses an idle engine to put the start of prompts that are expected into the cache.

#include <cstdint>
#include <deque>
#include <optional>
#include <set>

#include "engine/cache/prefix_cache.h"
#include "engine/chunk_size.h"
#include "engine/image_supply.h"
#include "engine/job.h"

namespace ridge {

// It adds to the cache, and takes from it nothing that is fresh: a guess for which there is no other room is dropped.
class ReadAhead {
 public:
  ReadAhead(Engine& engine, PrefixCache& cache);

  // The latest is read first, and only a few are remembered.
  void expect(Prompt prompt);

  // Does a moment's work, or returns false if there is none. Throws only if the device fails.
  bool step();

  // Must come before anything else uses the engine. What has been read is cached, and a later step goes on from there.
  void interrupt();
  // The same, but the prompts are forgotten.
  void stop();

  bool has_guesses() const { return !guesses_.empty(); }
  uint64_t tokens_read() const { return tokens_read_; }

 private:
  struct Expected {
    Prompt prompt;
    ImageSupply images;
  };

  // These return false if they are done with the first guess.
  bool start();
  bool encode_image();
  bool read_chunk();

  Engine& engine_;
  PrefixCache& cache_;
  ChunkSize chunk_;
  std::deque<Expected> guesses_;
  std::optional<Sequence> sequence_;  // of the first guess
  std::set<uint32_t> marks_;
  uint64_t tokens_read_ = 0;
};

}  // namespace ridge
