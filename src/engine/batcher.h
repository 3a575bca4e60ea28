#pragma once

// Continuous batching: admits jobs, fills each step from them, and hands them the results.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/cache/prefix_cache.h"
#include "engine/chunk_size.h"
#include "engine/job.h"
#include "engine/read_ahead.h"
#include "engine/speculation/speculator.h"
#include "engine/task.h"
#include "engine/traffic.h"
#include "engine/turns.h"
#include "measure/stopwatch.h"

namespace ridge {

struct WorkCounts {
  uint32_t running = 0;
  uint32_t waiting = 0;
  uint64_t cached_tokens = 0;     // of prompts
  uint64_t computed_tokens = 0;   // of prompts, and again after a pause that the cache could not bridge
  uint64_t generated_tokens = 0;  // drawn
  uint64_t read_ahead_tokens = 0;
  uint64_t pauses = 0;
  uint64_t encoded_images = 0;  // the generator fills in these two
  double encoding_seconds = 0;
  double prefill_seconds = 0;
  double decode_seconds = 0;
  CacheBytes cache;
  DraftCounts drafts;
};

// Runs many jobs on one engine, a step at a time: a token or more for every reply, a chunk of the prompts, or a slice
// of the work on an image. While the device runs a step, the jobs catch up with the tokens of the step before.
class Batcher {
 public:
  // `on_move` is called when a job starts, pauses or ends, before the job hears of it: a step may take seconds.
  Batcher(Engine& engine, const CacheLimits& limits, std::function<void()> on_move = {}, Speculation speculation = {},
          double turn_seconds = kTurnSeconds, bool paces_prefill = true,
          std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>())
      : engine_(engine),
        speculator_(engine, speculation),
        cache_(engine, limits),
        ahead_(engine, cache_),
        turns_(engine, limits, turn_seconds),
        lane_(std::move(traffic)),
        on_move_(std::move(on_move)),
        paces_prefill_(paces_prefill),
        chunk_(engine.capacity().rows, kFirstChunkRows, kChunkSeconds) {}

  void add(std::shared_ptr<Job> job, Prompt prompt, Stopwatch since_submitted = {});
  bool idle() const { return running_.empty() && waiting_.empty(); }

  // Throws only if the device fails, after which only `abandon` may be called.
  void step();
  // In the place of `step`, while it is idle: reads ahead, or else tidies the cache.
  StateTiers::Chores use_spare_time();
  void cancel_all();
  void abandon(const Message& failure);

  PrefixCache& cache() { return cache_; }
  ReadAhead& ahead() { return ahead_; }
  WorkCounts counts() const;

 private:
  // A chunk's time bounds the wait of other streams, and of a cancellation.
  static constexpr double kChunkSeconds = 0.8;
  static constexpr uint32_t kFirstChunkRows = 128;

  struct Step {
    std::vector<Feed> feeds;
    std::vector<Tasks::iterator> tasks;
    uint32_t rows = 0;
    uint32_t pages = 0;
    size_t adjustments = 0;
  };

  void move(Tasks::iterator task, Tasks& from, Tasks& to);
  void announce();
  void drop_ended();
  void catch_up();
  void admit();
  std::optional<PrefixCache::Match> clear_way(const Task& task);
  bool follows_another(const Task& task, uint32_t cached);
  void start(Task& task, const PrefixCache::Match& match);

  void favour_completions(std::span<const Tasks::iterator> replies, std::vector<Tasks::iterator>& prompts);
  void encode_image(Task& task);
  Step compose(std::span<Tasks::iterator> ready, bool decoding);
  void add_feed(Step& step, Tasks::iterator task, uint32_t rows, bool decoding);
  void pause(Tasks::iterator task);
  void prefill(const Step& step);
  void collect(const Step& step, std::span<const Candidates> found);
  void decode(Step& step);
  Writer writer_for(Task& task, std::vector<Output>& outputs);
  void draw_postponed();
  std::optional<uint32_t> draw(Task& task, const Candidates& candidates, const Sampler::ReadLogits& read_logits);
  void pace(bool decoding, uint32_t rows, double seconds);
  void finish(Tasks::iterator task);

  Engine& engine_;
  Speculator speculator_;
  PrefixCache cache_;
  ReadAhead ahead_;
  Turns turns_;
  Lane lane_;
  std::function<void()> on_move_;
  bool paces_prefill_;
  Tasks waiting_;
  Tasks running_;
  uint64_t tickets_ = 0;
  uint64_t steps_ = 0;
  bool review_is_due_ = false;  // of the waiting tasks
  Stopwatch since_review_;
  ChunkSize chunk_;
  std::optional<Stopwatch> overtaken_;  // since prompts began to wait for completions
  double owed_to_decoding_ = 0;         // seconds
  bool has_just_encoded_ = false;       // images and prompts take turns
  WorkCounts counts_;
};

}  // namespace ridge
