#include "graph/ngrams.h"

#include <algorithm>
#include <vector>

#include "base/read_ahead.h"
#include "base/thread_pool.h"
#include "format/codecs.h"

namespace ridge {
namespace {

// Fewer are looked up sooner than threads would start.
constexpr size_t kFewestTokensForThreads = 256;

// `own` ends with the present token, and `earlier` comes before it.
void add_rows(const NgramEmbed& op, std::span<const uint32_t> earlier, std::span<const uint32_t> own,
              std::vector<uint64_t>& rows) {
  uint64_t hash = own.back() * op.multipliers[0];
  bool ended = false;
  auto head = op.heads.begin();
  for (size_t back = 1; back < op.multipliers.size(); ++back) {
    uint32_t token = op.boundary;
    if (!ended && back < own.size() + earlier.size()) {
      token = back < own.size() ? own.rbegin()[back] : earlier.rbegin()[back - own.size()];
    }
    ended = token == op.boundary;
    hash ^= token * op.multipliers[back];
    for (uint32_t i = 0; i < op.heads_per_order(); ++i, ++head) rows.push_back(head->first_row + hash % head->rows);
  }
}

}  // namespace

void look_up_ngrams(const NgramEmbed& op, const Batch& batch, float* output, size_t stride) {
  std::vector<uint64_t> rows;
  std::span<const uint32_t> tokens = batch.tokens;
  for (const Span& span : batch.spans) {
    for (uint32_t count = 1; count <= span.rows; ++count) add_rows(op, span.earlier, tokens.first(count), rows);
    tokens = tokens.subspan(span.rows);
  }

  // All reads are under way before the first is waited for, because a disk serves many at once far faster.
  ThreadPool pool(batch.tokens.size() < kFewestTokensForThreads ? 1 : 0);
  const uint32_t height = op.shards[0].rows;
  const size_t columns = op.shards[0].columns;
  pool.for_each(rows.size(), [&](size_t i, unsigned /*thread*/) {
    const Matrix& shard = op.shards[rows[i] / height];
    read_ahead({shard.row(rows[i] % height), shard.row_bytes()});
  });
  pool.for_each(rows.size(), [&](size_t i, unsigned /*thread*/) {
    float* target = output + i / op.heads.size() * stride + i % op.heads.size() * columns;
    decode_row(op.shards[rows[i] / height], rows[i] % height, {target, columns});
  });
}

bool is_ngram_table(std::span<const Op> ops, const std::byte* data) {
  return std::ranges::any_of(ops, [data](const Op& op) {
    const auto* embed = std::get_if<NgramEmbed>(&op);
    return embed != nullptr && std::ranges::count(embed->shards, data, &Matrix::data) > 0;
  });
}

}  // namespace ridge
