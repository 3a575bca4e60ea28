#include "lab/eval.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/block_drafts.h"
#include "lab/distribution.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

struct Score {
  bool finite = true;
  bool reference_finite = true;
  bool same_top = false;
  double loss = 0;
  double reference_loss = 0;
  double divergence = 0;
  double likeliest_accepted = 0;
  double sampled_accepted = 0;
};

Score score(std::span<const float> logits, std::span<const float> reference, std::optional<uint32_t> next_token) {
  const Distribution ours(logits);
  Score result{.finite = ours.finite(), .loss = next_token ? -ours.log_probability(*next_token) : 0};
  if (reference.empty()) return result;
  const Distribution theirs(reference);
  result.reference_finite = theirs.finite();
  result.same_top = ours.top() == theirs.top();
  result.reference_loss = next_token ? -theirs.log_probability(*next_token) : 0;
  result.divergence = theirs.divergence_to(ours);
  return result;
}

class Scorer {
 public:
  Scorer(Engine& engine, std::span<const uint32_t> tokens, const EvalStreams& streams, unsigned threads)
      : engine_(engine), tokens_(tokens), streams_(streams), pool_(threads) {}

  // Takes the engine's last `count` outputs as the next positions.
  void take(Slice logits, uint32_t count) {
    logits_.resize(size_t{count} * engine_.vocabulary_size());
    engine_.store().program.read(logits, 0, logits_);
    score_logits(count);
  }

  // Takes one row of a block drafter's logits, which may lack tokens.
  void take_block_row(uint32_t row) {
    constexpr float kNeverDrafted = -100;
    const BlockDraft& block = engine_.plan().block;
    std::vector<float> columns(block.logits.width);
    engine_.store().program.read(block.logits, row, columns);
    logits_.assign(engine_.vocabulary_size(), kNeverDrafted);
    for (uint32_t column = 0; column < columns.size(); ++column)
      logits_.at(block.columns.token_in(column, {})) = columns[column];
    score_logits(1);
  }

  void score_logits(uint32_t count) {
    const size_t width = engine_.vocabulary_size();
    const size_t reference_width = streams_.reference != nullptr ? width : 0;
    reference_.resize(count * reference_width);
    if (streams_.logits != nullptr) streams_.logits->write(logits_);
    if (streams_.reference != nullptr) streams_.reference->read(reference_);

    const size_t first = scores_.size();
    scores_.resize(first + count);
    pool_.for_each(count, [&](size_t row, unsigned) {
      const size_t next = first + row + 1;
      const std::span ours = std::span(logits_).subspan(row * width, width);
      const std::span theirs = std::span(reference_).subspan(row * reference_width, reference_width);
      Score& result = scores_[first + row];
      result = score(ours, theirs, next < tokens_.size() ? std::optional(tokens_[next]) : std::nullopt);
      if (!streams_.sampling || theirs.empty() || !result.finite || !result.reference_finite) return;
      const Acceptance acceptance = acceptance_at(first + row, theirs, ours, *streams_.sampling);
      result.likeliest_accepted = acceptance.likeliest;
      result.sampled_accepted = acceptance.sampled;
    });
    for (size_t position = first; position < scores_.size(); ++position) {
      if (!scores_[position].finite) throw Error("the model's logits at position {} are not finite", position);
      if (!scores_[position].reference_finite) {
        throw InputError("the reference's logits at position {} are not finite; write it again", position);
      }
    }
    if (streams_.on_progress) streams_.on_progress(scores_.size());
  }

  Evaluation result() const {
    Evaluation evaluation{static_cast<uint32_t>(scores_.size()), perplexity(&Score::loss)};
    if (streams_.reference == nullptr) return evaluation;
    evaluation.comparison = {.mean_kl = sum(&Score::divergence) / scores_.size(),
                             .max_kl = std::ranges::max(scores_, {}, &Score::divergence).divergence,
                             .top1_agreement = sum(&Score::same_top) / scores_.size(),
                             .reference_perplexity = perplexity(&Score::reference_loss)};
    if (streams_.sampling) {
      evaluation.comparison->acceptance = Acceptance{.likeliest = sum(&Score::likeliest_accepted) / scores_.size(),
                                                     .sampled = sum(&Score::sampled_accepted) / scores_.size()};
    }
    return evaluation;
  }

 private:
  template <class T>
  double sum(T Score::* field) const {
    double total = 0;
    for (const Score& entry : scores_) total += entry.*field;
    return total;
  }

  std::optional<double> perplexity(double Score::* loss) const {
    if (scores_.size() < 2) return std::nullopt;
    return std::exp(sum(loss) / (scores_.size() - 1));
  }

  Engine& engine_;
  std::span<const uint32_t> tokens_;
  const EvalStreams& streams_;
  ThreadPool pool_;
  std::vector<float> logits_;
  std::vector<float> reference_;
  std::vector<Score> scores_;
};

}  // namespace

Evaluation evaluate(Engine& engine, std::span<const uint32_t> tokens, const EvalStreams& streams, unsigned threads) {
  Scorer scorer(engine, tokens, streams, threads);
  Sequence sequence = engine.new_sequence();
  while (!tokens.empty()) {
    const uint32_t rows = std::min<size_t>(tokens.size(), engine.capacity().rows);
    for (uint32_t first = 0; first < rows; first += engine.capacity().outputs) {
      std::vector<Output> outputs(std::min(rows - first, engine.capacity().outputs));
      for (uint32_t i = 0; i < outputs.size(); ++i) outputs[i].row = first + i;
      if (first == 0) {
        engine.step({sequence, tokens.first(rows), outputs});
      } else {
        engine.select(outputs);
      }
      scorer.take(engine.plan().logits, outputs.size());
    }
    tokens = tokens.subspan(rows);
  }
  return scorer.result();
}

Evaluation evaluate_drafts(Engine& engine, std::span<const uint32_t> tokens, uint32_t draft,
                           const EvalStreams& streams) {
  Scorer scorer(engine, tokens, streams, 1);
  Sequence sequence = engine.new_sequence();
  for (uint32_t position = 0; position < tokens.size(); ++position) {
    if (position >= draft) engine.step({sequence, tokens.subspan(sequence.length(), 1)});
    const uint32_t count = position + 1 - sequence.length();
    if (const BlockDraft& block = engine.plan().block; !block.empty()) {
      const BlockRequest request{sequence, tokens[sequence.length()]};
      draft_blocks(engine, {&request, 1}, count);
      scorer.take_block_row(block.rows_for(count) - 1);
      continue;
    }
    for (uint32_t i = 0; i < count; ++i) {
      const Feed feed{sequence, tokens.subspan(sequence.length(), 1), {Output{}}};
      engine.step({&feed, 1}, i == 0 ? Pass::FirstDraft : Pass::NextDraft);
    }
    Engine::take_back(sequence, count);
    scorer.take(engine.plan().draft.logits, 1);
  }
  return scorer.result();
}

Evaluation evaluate_model(const Subject& subject, std::span<const uint32_t> tokens, const EvalSettings& settings,
                          const std::function<void(uint32_t positions)>& on_progress) {
  const auto count = static_cast<uint32_t>(tokens.size());
  const Workload workload{.context = {settings.drafts.drafter ? count + 1 : count, true},
                          .outputs = std::min({kEvalOutputs, count, subject.load.rows.value_or(count)})};
  Placement placement(subject.checkpoint, subject.model, subject.load, settings.drafts, workload, subject.observer);

  const uint32_t draft = settings.drafts.speculation.value_or(Speculation()).drafts;
  if (const BlockDraft& block = placement.plan().block; !block.empty() && draft > block.most_drafts())
    throw InputError("the drafter's blocks have at most {} drafts; ask for one of those", block.most_drafts());

  const uint32_t vocabulary = subject.model.vocabulary_size;
  std::optional<NpyReader> reference;
  std::optional<NpyWriter> logits;
  if (!settings.reference_file.empty()) reference.emplace(settings.reference_file, count, vocabulary);
  if (!settings.logits_file.empty()) logits.emplace(settings.logits_file, count, vocabulary);

  Engine& engine = placement.load();
  const EvalStreams streams{logits ? &*logits : nullptr, reference ? &*reference : nullptr, on_progress,
                            settings.sampling};
  const Evaluation evaluation = draft > 0 ? evaluate_drafts(engine, tokens, draft, streams)
                                          : evaluate(engine, tokens, streams, subject.load.device.threads);
  if (logits) logits->finish();
  return evaluation;
}

}  // namespace ridge
