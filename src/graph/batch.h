#pragma once

// What a program is given for one step, and what it returns.

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace ridge {

inline constexpr uint32_t kPageTokens = 64;
inline constexpr uint32_t kMaxCandidates = 64;
inline constexpr uint32_t kMaxAdjustments = 65'536;  // in a whole batch
inline constexpr uint32_t kMaxListed = 1024;         // tokens of an output
inline constexpr uint32_t kMaxVerifiedRows = 32;
inline constexpr uint32_t kMaxDrafts = kMaxVerifiedRows - 1;  // of an output

// What a batch asks of a plan. Plan::ops_of says which ops take part.
enum class Pass : uint32_t {
  Read,        // the model reads the tokens; a draft head follows along, as far as its keys and values
  Verify,      // the same, but the slots stay as they are; only Pick may come between it and its Keep
  Keep,        // with the spans of that Verify: moves each slot on by the span's `kept` tokens
  Head,        // the model's head, on other rows of the last batch
  Pick,        // only the last op, on the logits as they are; an output's row is a row of those
  FirstDraft,  // the draft head, on spans of one token that the model has not read; Output::drafting makes it a run
  NextDraft,   // the same, on the tokens that it drafted; a span has the row that it had in the pass before
  Block,       // the block drafter, on spans of one length that the model has not read. Each row has an output,
               // or with BlockDraft::chain each span, whose Output::drafting asks for all its drafts
};

// Consecutive tokens of a sequence that are placeholders for an image, or for one of its tiles.
struct ImageRun {
  uint32_t first = 0;
  uint32_t rows = 0;
  uint32_t columns = 1;  // of the image's grid, which the tokens fill line by line; 1 to `rows`. Only M-RoPE reads it

  uint32_t end() const { return first + rows; }
};

// The embeddings of consecutive rows, packed. They take the place of the tokens' own.
struct GivenRows {
  uint32_t first_row = 0;
  std::span<const float> values;
};

// Consecutive tokens of one sequence. No two spans of a batch share a slot, or a page that either writes.
struct Span {
  uint32_t rows = 0;
  uint32_t position = 0;              // of the first token; at 0 the slot's content is ignored
  uint32_t slot = 0;                  // the recurrent state, updated in place
  std::span<const uint32_t> pages;    // position p lies in pages[p / kPageTokens]; covers position + rows
  uint32_t kept = 0;                  // for Pass::Keep: 1 to `rows`
  std::span<const uint32_t> earlier;  // the tokens before the first, for an NgramEmbed
  std::span<const ImageRun> images;   // those of the whole sequence, rising
};

// logit = (logit > 0 ? logit / penalty : logit * penalty) + bias
struct Adjustment {
  uint32_t token = 0;
  float penalty = 1;
  float bias = 0;
};

// How a drafter draws tokens from its candidates, so that they are often the sampler's. See graph/drafting.h.
struct Drafting {
  uint32_t count = 0;  // of drafts, at most kMaxDrafts
  uint64_t seed = 0;
  uint32_t position = 0;  // for the noise of the first draft; each later one has the next
  float top_p = 1;
  float min_p = 0;
  bool open_ended = false;  // top-p is a share of all tokens' probability, and not of the candidates' alone
};

// A row whose logits are wanted.
struct Output {
  uint32_t row = 0;
  uint32_t candidates = 1;              // 1 to kMaxCandidates, and at most the vocabulary's size
  float inverse_temperature = 1;        // positive; affects only Candidates::log_sum_exp and drafts
  std::vector<Adjustment> adjustments;  // at most one for each token
  // Unless this is empty, token t keeps its logit only if bit t % 32 of word t / 32 is there and set. The others become
  // minus infinity, also for read_logits.
  std::span<const uint32_t> mask;
  std::span<const uint32_t> listed;  // for a ScoreListed
  // In Pass::FirstDraft, where output i is that of span i, the program goes on with Pass::NextDraft by itself until it
  // has drawn so many drafts. The span's pages must cover the positions of all but the last.
  Drafting drafting;
};

// Indices into Plan::ops.
struct OpRange {
  uint32_t first = 0;
  uint32_t end = UINT32_MAX;

  auto operator<=>(const OpRange&) const = default;
};

// A ragged batch: the spans' rows follow one another.
struct Batch {
  std::vector<uint32_t> tokens;
  std::vector<Span> spans;
  std::vector<Output> outputs;
  Pass pass = Pass::Read;
  // Only the outputs' rows are known yet. The rest follows in Program::submit_pick. For Pass::Read and Pass::Verify.
  bool defers_pick = false;
  // Only these ops run. Activations last from one batch to the next, so a long pass can be run in slices.
  OpRange ops;
  std::vector<GivenRows> embeddings;  // of all rows that lie in an image, which only Pass::Read has
};

struct Candidate {
  uint32_t token = 0;
  float logit = 0;
};

struct Candidates {
  std::vector<Candidate> best;   // by falling logit, then by rising token
  float log_sum_exp = 0;         // of all logits times the inverse temperature; not finite if one is NaN or +infinity
  std::vector<uint32_t> drafts;  // as many tokens as Output::drafting asks for, in which case only they count
};

}  // namespace ridge
