// The kernels that fill sparse attention's cache, and move its blocks between the host's memory and the GPU's.

#include "backend/hip/kernels/attention/head_steps.h"
#include "backend/hip/kernels/sparse/layout.h"

namespace ridge::hip {
namespace {

using InputCall = Call<params::SparseInput>;

constexpr uint kHeadThreads = 64;
constexpr uint kRingTokens = 64;

// The constants have a quad for each thread of each of these, and then RoPE's.
enum Part : uint { Query, Key, IndexQuery, IndexKey, RotationFactors, Frequencies };

// One head of one token. A thread takes four numbers.
class HeadWriter {
 public:
  DEVICE HeadWriter(const InputCall& call, uint row)
      : call_(call),
        layer_(call.constants.layer),
        row_(row),
        span_(numbered_span(call, row)),
        position_(span_.position_of(row)) {}

  DEVICE void store_query(uint head) const {
    const uint size = layer_.head_size, quads = padded_head(size) / 4;
    const Float4 x = finished(source(call_.arguments.query, row_, head * 2 * size, size), Query,
                              call_.arguments.query_epsilon, position_);
    const uint query = head / layer_.group * call_.arguments.query_rows + row_ * layer_.group + head % layer_.group;
    if (quad() < quads) array_of<Uint2>(call_.buffers.queries).from(query * quads)[quad()] = pack_halves(x);
  }

  DEVICE void store_index_query(uint head) const {
    const uint size = layer_.index_size;
    const Float4 x = finished(source(call_.arguments.index_query, row_, head * size, size), IndexQuery,
                              call_.arguments.index_query_epsilon, position_);
    const auto queries = array_of<Float4>(call_.buffers.index_queries);
    if (quad() < size / 4) queries.from((row_ * layer_.index_heads + head) * size / 4)[quad()] = x;
  }

  DEVICE void store_cell(uint head) const {
    const uint size = layer_.head_size;
    const Float4 value = source(call_.arguments.value, row_, head * size, size);
    const Float4 key =
        finished(source(call_.arguments.key, row_, head * size, size), Key, call_.arguments.key_epsilon, position_);
    const uint address = block_address(call_, span_, position_ / kBlockTokens);
    if (layer_.lines > 0 && quad() == 0) array_of<uint>(call_.buffers.tags)[address % layer_.lines] = kNoAddress;
    const CellLayout layout = cell_layout(layer_);
    const auto keys = array_of<Uint4>(call_.buffers.cells).from(layout.keys_of(address, head));
    const auto values = keys.from(layout.side_words());
    if (layout.coded) return store_codes(layout, keys, values, round_to_bytes(key), round_to_bytes(value));
    if (quad() * 4 >= layout.padded) return;
    keys.as<Uint2>()[token() * layout.padded / 4 + quad()] = pack_halves(key);
    UNROLL(i, 4) values.as<Half>()[(quad() * 4 + i) * kBlockTokens + token()] = Half(value[i]);
  }

  // Of the block that starts here. Only a span's first row reads the ring, so it is also the one to move the ring on.
  DEVICE void store_block_key() const {
    const uint start = position_ - token();
    if (position_ != max(start, span_.position)) return;
    const bool in_key = quad() < layer_.index_size / 4;
    if (start + kBlockTokens <= span_.end()) {
      Float4 sum = 0;
      if (in_key)
        UNROLL(i, kBlockTokens) sum += start + i < position_ ? ring_quad(start + i) : index_key(start + i);
      const Float4 key = finished(sum * (1.0F / kBlockTokens), IndexKey, call_.arguments.index_key_epsilon, start);
      const uint word = block_key_word(layer_, block_address(call_, span_, start / kBlockTokens), quad() / 2);
      if (in_key) array_of<Uint2>(call_.buffers.block_keys)[word * 2 + quad() % 2] = pack_halves(key);
    }
    if (row_ != span_.first_row || !in_key) return;
    for (uint at = span_.end() - min(span_.rows, kRingTokens); at < span_.end(); ++at) ring_quad(at) = index_key(at);
  }

 private:
  static DEVICE uint quad() { return thread_index(); }
  DEVICE uint token() const { return position_ % kBlockTokens; }

  DEVICE Float4 source(params::View view, uint row, uint first, uint size) const {
    return read_head(call_.buffers.sources, row_start(view, row) + first, size);
  }

  DEVICE Float4 index_key(uint at) const {
    return source(call_.arguments.index_key, row_ + at - position_, 0, layer_.index_size);
  }

  DEVICE Float4& ring_quad(uint at) const {
    const uint entry = span_.slot * kRingTokens + at % kRingTokens;
    return array_of<Float4>(call_.buffers.ring).from(entry * layer_.index_size / 4)[quad()];
  }

  DEVICE Array<const Float4> constants(Part part) const {
    return constants_of<Float4>(call_.buffers.constants).from(part * kHeadThreads);
  }

  // Normalised and turned. `at` is the row's position, or that of its block.
  DEVICE Float4 finished(Float4 x, Part part, float epsilon, uint at) const {
    const bool indexes = part >= IndexQuery;
    x = constants(part)[quad()] * normed_head(x, indexes ? layer_.index_size : layer_.head_size, epsilon, kHeadThreads);
    const Rope rope{constants(Frequencies).as<const float>(), call_.constants.pairs, false,
                    bool(call_.constants.on_axes), call_.arguments.magnitude};
    params::Lags lags{};
    if (rope.on_axes) {
      const params::Place& place = constants_of<params::Place>(call_.buffers.places)[row_];
      lags = at == place.block_start ? place.block_lags : place.lags;
    }
    x = rope.turned(x, at, lags);
    if (!layer_.coded || indexes) return x;
    return rotated_head(x * constants(RotationFactors)[quad()], call_.constants.rotation_run);
  }

  DEVICE void store_codes(const CellLayout& layout, Array<Uint4> keys, Array<Uint4> values, const RoundedBytes& key,
                          const RoundedBytes& value) const {
    if (quad() * 4 >= layout.padded) return;
    // In this order, one shift and one mask give two adjacent numbers.
    keys.as<uint>()[token() * layout.padded / 4 + quad()] =
        key.codes.x | key.codes.z << 8 | key.codes.y << 16 | key.codes.w << 24;
    UNROLL(i, 2)
      values.as<uint16_t>()[(quad() * 2 + i) * kBlockTokens + token()] = value.codes[2 * i] | value.codes[2 * i + 1]
                                                                                                  << 8;
    if (quad() % 8 != 0) return;
    keys.from(layout.number_words()).as<Half>()[token() * layout.padded / 32 + quad() / 8] = key.scale;
    values.from(layout.number_words()).as<Half>()[quad() / 8 * kBlockTokens + token()] = value.scale;
  }

  const InputCall& call_;
  const params::SparseConstants& layer_;
  uint row_;
  NumberedSpan span_;
  uint position_;
};

}  // namespace

// The heads that fill the cache come first, since a draft head that follows the model needs no others.
KERNEL(kHeadThreads) void sparse_input(InputCall call) {
  const HeadWriter writer(call, group_y());
  const uint kv_heads = call.constants.layer.kv_heads, index_heads = call.constants.layer.index_heads;
  if (group_x() < kv_heads) return writer.store_cell(group_x());
  if (group_x() == kv_heads) return writer.store_block_key();
  const uint head = group_x() - kv_heads - 1;
  if (head < index_heads) return writer.store_index_query(head);
  writer.store_query(head - index_heads);
}

// Copies a span's blocks between the host's memory and the mirror, in which they have the same addresses: those that
// hold its own tokens, or else those that hold earlier ones. A workgroup takes a page.
KERNEL(256) void sparse_copy(Call<params::SparseCopy> call) {
  const NumberedSpan span(call.buffers.batch.spans, group_y());
  const bool own(call.constants.own);
  const uint lowest = own ? span.position / kBlockTokens : 0;
  const uint page = lowest / kPageBlocks + group_x();
  const uint first = max(lowest, page * kPageBlocks);
  const uint end = min(ceil_div(own ? span.end() : span.position, kBlockTokens), (page + 1) * kPageBlocks);
  if (first >= end) return;
  const uint block_words = cell_layout(call.constants.layer).block_words();
  const uint start = block_address(call, span, first) * block_words;
  const auto sources = array_of<Uint4>(call.buffers.sources).from(start);
  const auto targets = array_of<Uint4>(call.buffers.targets).from(start);
  for (uint word = thread_index(); word < (end - first) * block_words; word += call.threads)
    targets[word] = sources[word];
}

// Brings one selected block from the host's memory to the working set, unless it is there. Of the blocks that want one
// line, one has claimed it, and the others are read where they lie. So no block is displaced while it is needed.
KERNEL(128) void sparse_fetch(Call<params::SparseFetch> call) {
  const params::SparseConstants& layer = call.constants;
  const uint row = call.arguments.first_row + group_y();
  if (group_x() * kBlockTokens >= selected_keys(layer, numbered_span(call, row).position_of(row))) return;
  SHARED uint missing;
  if (thread_index() == 0) {
    uint& entry = array_of<uint>(call.buffers.selection)[group_y() * (layer.budget + 1) + group_x()];
    const uint address = entry, line = address % layer.lines;
    const bool claimed = array_of<uint>(call.buffers.claims)[line] == address;
    if (claimed) entry = line | kResident;
    missing = claimed && exchange(array_of<uint>(call.buffers.tags)[line], address) != address ? address : kNoAddress;
  }
  barrier();
  const uint address = uniform(missing);
  if (address == kNoAddress) return;
  const uint block_words = cell_layout(layer).block_words();
  const auto sources = array_of<Uint4>(call.buffers.cells).from(address * block_words);
  const auto targets = array_of<Uint4>(call.buffers.lines).from(address % layer.lines * block_words);
  for (uint word = thread_index(); word < block_words; word += call.threads) targets[word] = sources[word];
}

}  // namespace ridge::hip
