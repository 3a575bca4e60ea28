// Flash attention of a tile of queries over one split of their cache head's keys. A split that would keep the GPU too
// long is run in passes.

#include "backend/hip/kernels/attention/flash.h"

#include "backend/hip/kernels/attention/cache_readers.h"

namespace ridge::hip {
namespace {

using FlashCall = Call<params::Flash>;

constexpr uint kThreads = 256;
constexpr uint kRowShares = 8;  // the room in lane_sums

DEVICE KeyRange visible_keys(const FlashCall& call, const NumberedSpan& span, uint token) {
  const params::WindowConstants& form = call.constants.window;
  const uint position = span.position + token;
  uint end = position + (!form.both_ways ? 1 : form.window == 0 ? span.rows : form.window);
  if (call.constants.whole_images)
    end = constants_of<params::Place>(call.buffers.places)[span.first_row + token].end_of_image;
  return {Window{form.window}.first_visible(position), min(end, span.end())};
}

template <uint kHead, uint kRows, template <uint, uint> class Reader>
DEVICE void attend_to_split(const FlashCall& call) {
  constexpr uint kPadded = padded_head(kHead);
  const params::HeadConstants& heads = call.constants.heads;
  const auto& [query_rows, table_pages, splits, passes] = call.arguments;
  const NumberedSpan span(call.buffers.spans, group_z());
  const uint head = group_x() % heads.kv_heads, split = group_x() / heads.kv_heads;
  const uint tile = call.groups_y - 1 - group_y();  // later rows see more keys, so they start first
  if (tile * kRows >= span.rows * heads.group) return;
  const uint used_rows = min(span.rows * heads.group - tile * kRows, kRows);
  const auto visible = [&](uint row) INLINED { return visible_keys(call, span, (tile * kRows + row) / heads.group); };

  const KeyRange tile_keys{visible(0).begin / kRunTokens * kRunTokens, visible(used_rows - 1).end};
  const KeyRange keys = tile_keys.share(split, splits).share(passes.index, passes.count);

  const uint first_query = head * query_rows + span.first_row * heads.group + tile * kRows;
  Flash<kHead, kRows, kThreads> flash(array_of<Uint4>(call.buffers.queries).from(first_query * (kPadded / 8)),
                                      heads.head_size, used_rows, visible);
  const uint first = first_partial(heads, span, tile, kRows, head, splits) + split * kRows;
  const PartialResults results{array_of<float>(call.buffers.partials).from(first * kPadded),
                               array_of<Float2>(call.buffers.statistics).from(first)};
  const auto shares = array_of<float>(call.buffers.lane_sums).from(first * kRowShares);
  if (passes.index > 0) {
    flash.resume(results, shares);
    memory_barrier();  // one wave will overwrite what all have just read
  }
  Reader<kPadded, kThreads> reader(call);
  flash.attend(reader, keys, [&](uint position) INLINED { return run_of(call, span, head, position); });
  if (passes.index + 1 < passes.count) flash.store_shares(shares);
  flash.store(results);
}

}  // namespace

#define FLASH(rows, head) \
  KERNEL(kThreads) void flash_##rows##x##head(FlashCall call) { attend_to_split<head, rows, HalfReader>(call); }

#define FLASH_AND_CODED(rows, head) \
  FLASH(rows, head)                 \
  KERNEL(kThreads) void flash_coded_##rows##x##head(FlashCall call) { attend_to_split<head, rows, CodeReader>(call); }

FLASH_AND_CODED(32, 64)
FLASH_AND_CODED(32, 128)
FLASH_AND_CODED(32, 192)
FLASH_AND_CODED(32, 256)
FLASH_AND_CODED(32, 512)
FLASH_AND_CODED(128, 64)
FLASH(128, 80)
FLASH_AND_CODED(128, 128)
FLASH_AND_CODED(128, 256)

}  // namespace ridge::hip
