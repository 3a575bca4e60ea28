#pragma once

// The one path from a request to the events of its reply.

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "engine/scheduler.h"
#include "runtime/forecaster.h"
#include "runtime/model_card.h"
#include "runtime/prompt/prompter.h"
#include "runtime/prompt/spellings.h"
#include "runtime/recent_prompts.h"
#include "runtime/reply.h"
#include "text/grammar/grammar.h"

namespace ridge {

class Sight;

class PromptTooLong : public ContextTooLong {
 public:
  PromptTooLong(uint64_t given_tokens, uint32_t given_context);

  uint64_t tokens;  // an estimate if there are far too many
  uint32_t context;
};

struct GeneratorSettings {
  ModelCard card;
  std::optional<uint64_t> seed;      // for requests that give none
  uint32_t max_tokens = UINT32_MAX;  // of any reply
  SchedulerOptions scheduler;
  Sight* sight = nullptr;  // if the prompter takes images; it must outlive the generator
  // An earlier generator of the same model may have made these two. Otherwise it makes its own.
  std::shared_ptr<Spellings> spellings;
  std::optional<GrammarCompiler> grammars;
  // There is room for only one snapshot of recurrent state along a prompt, so it is taken where the next turn will
  // start.
  bool has_one_snapshot = false;
  // With these it follows conversations: it explains their cache misses, and reads their next turns ahead.
  std::shared_ptr<RecentPrompts> recent_prompts;
};

// Any number of threads may use it at once. The engine must outlive it.
class Generator {
 public:
  Generator(Engine& engine, Prompter prompter, GeneratorSettings settings);

  const ModelCard& card() const { return settings_.card; }
  Scheduler& scheduler() { return scheduler_; }
  Scheduler::Status status() const;

  // A request needs a place. Null if the queue is full, or the state is not Serving.
  std::shared_ptr<QueuePlace> reserve() { return scheduler_.reserve(); }

  // These throw InputError, and of that kind PromptTooLong and NoChatTemplate.
  Prepared prepare(const Request& request) const;
  // Null if it is too late: the device has failed, or the open replies have been cancelled.
  std::unique_ptr<Reply> generate(const Request& request, Prepared prepared, QueuePlace& place);
  // For a model's only client, who needs no place. Never null.
  std::unique_ptr<Reply> generate_alone(const Request& request, Prepared prepared);
  size_t count_prompt_tokens(const Request& request);

  // As Scheduler::close.
  void close(std::chrono::seconds patience) { scheduler_.close(patience); }

 private:
  Prepared prepare_dated(const Request& request, uint32_t context) const;
  void refuse_if_far_too_long(const Request& request) const;
  void require_fit(const Request& request, const Prompt& prompt) const;
  SamplingSettings sampling_for(const Request& request, const Prepared& prepared) const;
  const GrammarCompiler& grammars();
  Reply::OnEnd follow(const Request& request, const Prepared& prepared) const;

  GeneratorSettings settings_;
  uint32_t vocabulary_size_;
  Prompter prompter_;
  std::shared_ptr<Spellings> spellings_;  // replies hold it weakly
  std::once_flag has_grammars_;
  Scheduler scheduler_;
  std::optional<Forecaster> forecaster_;
};

}  // namespace ridge
