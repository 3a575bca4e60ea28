#include "backend/host/sparse_attention.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backend/host/kv_rows.h"
#include "backend/host/row_math.h"
#include "base/thread_pool.h"
#include "graph/image_runs.h"

namespace ridge {
namespace {

using Values = std::vector<float>;

constexpr uint32_t kRoundTokens = 32;  // whose scores are held at once

Values turned(const float* source, const Norm& norm, const Rope& rope, const Span& span, uint32_t position) {
  Values head(source, source + norm.weight.size());
  normalise(head, norm);
  const size_t pairs = rope.frequencies.size();
  for_each_angle(rope, span.images, position, [&](size_t m, float angle) {
    const float cosine = std::cos(angle) * rope.magnitude;
    const float sine = std::sin(angle) * rope.magnitude;
    const float x = head[m];
    head[m] = x * cosine - head[m + pairs] * sine;
    head[m + pairs] = x * sine + head[m + pairs] * cosine;
  });
  return head;
}

// What one query head has gathered from some keys, each weighted by exp(score - peak).
struct Partial {
  Values sum;
  float peak = std::numeric_limits<float>::lowest();
  float total = 0;

  void add(const Values& values, float score, float weight) {
    if (score > peak) {
      const float rescale = std::exp(peak - score);
      for (float& value : sum) value *= rescale;
      total *= rescale;
      peak = score;
    }
    const float factor = std::exp(score - peak);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * values[i];
    total += factor * weight;
  }
};

// The op at work on one span. A page is [token][head][key, value], and then each block's index key.
class SparseSpan {
 public:
  SparseSpan(const SparseAttention& op, const Step& step, const Span& span, size_t first_row)
      : op_(op),
        inner_(op.attention),
        step_(step),
        span_(span),
        first_row_(first_row),
        mode_(inner_.kv_mode),
        size_(inner_.head_size),
        group_(inner_.heads / inner_.kv_heads),
        side_units_(info(mode_).value_bytes(size_) / sizeof(uint16_t)) {}

  void append(ThreadPool& pool) const {
    pool.for_each(span_.rows, [&](size_t token, unsigned /*thread*/) { append_token(token); });
    for (uint32_t token = span_.rows - std::min(span_.rows, kIndexRingTokens); token < span_.rows; ++token) {
      std::copy_n(row(op_.index_key, token), op_.index_key.width, ring(span_.position + token));
    }
  }

  // A few tokens share out their blocks and their keys between the threads.
  void attend(uint32_t first, uint32_t count, ThreadPool& pool) const {
    const uint32_t shares = std::max(pool.size() / count, 1U);
    std::vector<std::vector<Candidate>> blocks(count);
    for (uint32_t i = 0; i < count; ++i) blocks[i].resize((span_.position + first + i + 1) / kIndexBlock);
    pool.for_each(size_t{count} * shares, [&](size_t task, unsigned /*thread*/) {
      score(first + task / shares, share_of(blocks[task / shares], task % shares, shares),
            blocks[task / shares].data());
    });
    std::vector<std::vector<uint32_t>> seen(count);
    pool.for_each(count, [&](size_t i, unsigned /*thread*/) { seen[i] = select(first + i, blocks[i]); });

    std::vector<std::vector<Partial>> partials(size_t{count} * inner_.kv_heads * shares);
    pool.for_each(partials.size(), [&](size_t task, unsigned /*thread*/) {
      const size_t i = task / shares / inner_.kv_heads;
      partials[task] = gather(first + i, task / shares % inner_.kv_heads, share_of(seen[i], task % shares, shares));
    });
    pool.for_each(partials.size() / shares, [&](size_t task, unsigned /*thread*/) {
      store(first + task / inner_.kv_heads, task % inner_.kv_heads, {&partials[task * shares], shares});
    });
  }

 private:
  template <class Item>
  static std::span<Item> share_of(std::vector<Item>& items, size_t share, size_t shares) {
    return {items.data() + items.size() * share / shares, items.data() + items.size() * (share + 1) / shares};
  }

  float* row(Slice slice, uint32_t token) const { return step_.memory.rows(slice)[first_row_ + token]; }
  const float* query(uint32_t token, size_t head) const { return row(inner_.query, token) + 2 * head * size_; }

  float* ring(uint32_t position) const {
    return step_.memory.slots(step_.op).at<float>(span_.slot) +
           size_t{position % kIndexRingTokens} * op_.index_key.width;
  }
  uint16_t* page(uint32_t position) const {
    return step_.memory.pages(step_.op).at<uint16_t>(span_.pages[position / kPageTokens]);
  }
  uint16_t* cell(uint32_t position, uint32_t head) const {
    return page(position) + 2 * side_units_ * (position % kPageTokens * inner_.kv_heads + head);
  }
  uint16_t* block_key(uint32_t position) const {
    return page(position) + 2 * side_units_ * kPageTokens * inner_.kv_heads +
           size_t{position % kPageTokens / kIndexBlock} * op_.index_key.width;
  }

  void append_token(uint32_t token) const {
    const uint32_t position = span_.position + token;
    for (uint32_t head = 0; head < inner_.kv_heads; ++head) {
      Values key = turned(row(inner_.key, token) + head * size_, *inner_.key_norm, inner_.rope, span_, position);
      rotate_head(mode_, key);
      encode_key(mode_, key, cell(position, head));
      encode_value(mode_, {row(inner_.value, token) + head * size_, size_}, cell(position, head) + side_units_);
    }
    if ((position + 1) % kIndexBlock != 0) return;
    Values mean(op_.index_key.width);
    for (uint32_t back = 0; back < kIndexBlock; ++back) {
      const float* key = back <= token ? row(op_.index_key, token - back) : ring(position - back);
      for (size_t i = 0; i < mean.size(); ++i) mean[i] += key[i] / kIndexBlock;
    }
    encode_value(KvMode::F16, turned(mean.data(), op_.key_norm, inner_.rope, span_, position + 1 - kIndexBlock),
                 block_key(position));
  }

  // Fills in some of the blocks that start at `all`.
  void score(uint32_t token, std::span<Candidate> blocks, const Candidate* all) const {
    Values key(op_.index_key.width);
    std::vector<Values> queries(op_.index_heads());
    for (size_t head = 0; head < queries.size(); ++head) {
      const float* source = row(op_.index_query, token) + head * key.size();
      queries[head] = turned(source, op_.query_norm, inner_.rope, span_, span_.position + token);
    }
    for (Candidate& block : blocks) {
      block.token = (&block - all) * kIndexBlock;
      decode_value(KvMode::F16, block_key(block.token), key);
      for (const Values& head : queries) block.logit += std::max(dot(head.data(), key.data(), key.size()), 0.0F);
    }
  }

  // The positions that the token attends to, rising.
  std::vector<uint32_t> select(uint32_t token, std::span<Candidate> blocks) const {
    const std::span best = blocks.first(std::min<size_t>(blocks.size(), op_.budget));
    std::ranges::nth_element(blocks, best.end(), ranks_before);
    std::ranges::sort(best, {}, &Candidate::token);
    std::vector<uint32_t> positions;
    for (const Candidate& block : best) {
      for (uint32_t i = 0; i < kIndexBlock; ++i) positions.push_back(block.token + i);
    }
    for (uint32_t tail = blocks.size() * kIndexBlock; tail <= span_.position + token; ++tail) positions.push_back(tail);
    return positions;
  }

  std::vector<Partial> gather(uint32_t token, uint32_t kv_head, std::span<const uint32_t> positions) const {
    std::vector<Values> queries(group_);
    for (size_t i = 0; i < group_; ++i) {
      queries[i] =
          turned(query(token, kv_head * group_ + i), *inner_.query_norm, inner_.rope, span_, span_.position + token);
      rotate_head(mode_, queries[i]);
    }
    const float scale = 1 / std::sqrt(static_cast<float>(size_));
    std::vector<Partial> partials(group_, {Values(size_)});
    Values key(size_);
    Values value(size_);
    for (const uint32_t position : positions) {
      decode_key(mode_, cell(position, kv_head), key);
      decode_value(mode_, cell(position, kv_head) + side_units_, value);
      for (size_t i = 0; i < group_; ++i) partials[i].add(value, scale * dot(queries[i].data(), key.data(), size_), 1);
    }
    return partials;
  }

  void store(uint32_t token, uint32_t kv_head, std::span<const std::vector<Partial>> shares) const {
    for (size_t i = 0; i < group_; ++i) {
      Partial whole{Values(size_)};
      for (const std::vector<Partial>& share : shares) whole.add(share[i].sum, share[i].peak, share[i].total);
      const size_t head = kv_head * group_ + i;
      const float* gate = query(token, head) + size_;
      float* output = row(inner_.output, token) + head * size_;
      for (size_t j = 0; j < size_; ++j) output[j] = whole.sum[j] / whole.total * sigmoid(gate[j]);
    }
  }

  const SparseAttention& op_;
  const Attention& inner_;
  const Step& step_;
  const Span& span_;
  size_t first_row_;
  KvMode mode_;
  size_t size_;
  size_t group_;
  size_t side_units_;  // of a key, and of a value
};

}  // namespace

void compute(const SparseAttention& op, const Step& step, ThreadPool& pool) {
  size_t first_row = 0;
  for (const Span& span : step.spans) {
    const SparseSpan work(op, step, span, first_row);
    work.append(pool);
    for (uint32_t first = 0; first < span.rows && !step.only_appends; first += kRoundTokens) {
      work.attend(first, std::min(kRoundTokens, span.rows - first), pool);
    }
    first_row += span.rows;
  }
}

}  // namespace ridge
