// Attention to the selected blocks. Each token has its own, so a tile's rows are only the query heads of a cache head.

#include "backend/hip/kernels/attention/flash.h"
#include "backend/hip/kernels/attention/joined.h"
#include "backend/hip/kernels/sparse/block_reader.h"

namespace ridge::hip {
namespace {

using FlashCall = Call<params::SparseFlash>;

constexpr uint kThreads = 128;

template <uint kPadded, bool kCoded>
DEVICE void attend_to_split(const FlashCall& call) {
  const params::SparseConstants& layer = call.constants.layer;
  const uint splits = call.arguments.splits;
  const uint head = group_x() % layer.kv_heads, split = group_x() / layer.kv_heads;
  const uint row = call.arguments.first_row + group_y();
  const KeyRange keys{0, selected_keys(layer, numbered_span(call, row).position_of(row))};

  const uint first_query = head * call.arguments.query_rows + row * layer.group;
  Flash<kPadded, kSparseRows, kThreads> flash(array_of<Uint4>(call.buffers.queries).from(first_query * (kPadded / 8)),
                                              layer.head_size, layer.group, [&](uint /*row*/) INLINED { return keys; });
  BlockReader<kPadded, kCoded, kThreads> reader(call, head);
  const auto selection = array_of<uint>(call.buffers.selection).from(group_y() * (layer.budget + 1));
  flash.attend(reader, keys.share(split, splits),
               [&](uint first_key) INLINED { return reader.entries(selection, first_key, keys.end); });
  const uint first = first_partial(layer, group_y(), head, splits) + split * kSparseRows;
  flash.store({array_of<float>(call.buffers.partials).from(first * kPadded),
               array_of<Float2>(call.buffers.statistics).from(first)});
}

}  // namespace

#define SPARSE_FLASH(head)                                                                          \
  KERNEL(kThreads) void sparse_flash_##head(FlashCall call) { attend_to_split<head, false>(call); } \
  KERNEL(kThreads) void sparse_flash_coded_##head(FlashCall call) { attend_to_split<head, true>(call); }

SPARSE_FLASH(64)
SPARSE_FLASH(128)
SPARSE_FLASH(192)
SPARSE_FLASH(256)

// Joins the splits' results for one head of one token, and applies the gate. A thread takes four numbers.
KERNEL(64) void sparse_output(Call<params::SparseOutput> call) {
  const params::SparseConstants& layer = call.constants;
  const params::SparseArguments& arguments = call.arguments;
  const uint head = group_x(), row = arguments.first_row + group_y(), quad = thread_index();
  if (quad * 4 >= layer.head_size) return;
  const uint first_gate = row_start(arguments.query, row) + (head * 2 + 1) * layer.head_size;
  const Float4 gate = array_of<Float4>(call.buffers.sources).from(first_gate / 4)[quad];
  Joined joined;
  joined.add({array_of<Float4>(call.buffers.partials), constants_of<Float2>(call.buffers.statistics),
              padded_head(layer.head_size) / 4, quad, kSparseRows},
             first_partial(layer, group_y(), head / layer.group, arguments.splits) + head % layer.group,
             arguments.splits);
  array_of<Float4>(call.buffers.results).from((row_start(arguments.result, row) + head * layer.head_size) / 4)[quad] =
      joined.result() * sigmoid(gate);
}

}  // namespace ridge::hip
