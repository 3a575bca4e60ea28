// The kernels that fill attention's cache.

#include "backend/hip/kernels/attention/codes.h"
#include "backend/hip/kernels/attention/head_steps.h"

namespace ridge::hip {
namespace {

using InputCall = Call<params::AttentionInput>;

// Where a thread's four numbers of a key and of its value belong.
struct CachePlace {
  uint run;  // of its slab
  uint token;
  uint quad;  // within the slab
  uint slab;  // its size

  DEVICE bool exists() const { return quad * 4 < slab; }
};

DEVICE void store_halves(const InputCall& call, const CachePlace& place, Float4 key, Float4 value) {
  if (!place.exists()) return;
  const uint first = place.run * kRunTokens * place.slab;
  array_of<Uint2>(call.buffers.keys)[(first + place.token * place.slab) / 4 + place.quad] = pack_halves(key);
  const auto values = array_of<Half>(call.buffers.values).from(first + place.token);
  UNROLL(i, 4) values[(place.quad * 4 + i) * kRunTokens] = Half(value[i]);
}

DEVICE void store_value_codes(const InputCall& call, const CachePlace& place, const CodedRun& layout, Float4 value) {
  const auto [codes, scale] = round_to_bytes(value);
  if (!place.exists()) return;
  const auto pairs = array_of<uint16_t>(call.buffers.values).from(place.run * layout.value_words() * 2 + place.token);
  UNROLL(i, 2) pairs[(i * place.slab / 4 + place.quad) * kRunTokens] = codes[2 * i] | codes[2 * i + 1] << 8;
  if (place.quad % 8 == 0) pairs.as<Half>()[layout.value_scales() * 2 + place.quad / 8 * kRunTokens] = scale;
}

struct RoundedLevels {
  Uint4 codes;
  float scale;  // of the head
};

DEVICE RoundedLevels round_to_levels(const InputCall& call, Float4 x) {
  const auto [bits, bend] = call.constants.codes;
  const uint size = call.constants.heads.head_size;
  const float step = bit_cast<float>((127 - bits) << 23);
  const auto level = [&](uint code) INLINED {
    const float even = float(2 * code + 1) * step - 1;
    return even * (1 + bend * even * even);
  };
  const float squares = workgroup_sum(dot(x, x), call.threads);
  const float unit = call.constants.reach * sqrt(squares / float(size));
  Uint4 codes = 0;
  for (uint code = 1; code < 1U << bits; ++code) {
    const float border = (level(code - 1) + level(code)) / 2 * unit;
    UNROLL(i, 4) codes[i] += x[i] > border;
  }
  const Float4 levels{level(codes.x), level(codes.y), level(codes.z), level(codes.w)};
  return {codes, sqrt(squares / workgroup_sum(thread_index() * 4 < size ? dot(levels, levels) : 0, call.threads))};
}

DEVICE void store_key_codes(const InputCall& call, const CachePlace& place, const CodedRun& layout, Float4 key) {
  const uint bits = layout.key_bits;
  const auto words = array_of<uint>(call.buffers.keys).from(place.run * layout.key_words());
  const auto scales = words.from(layout.key_scales());
  Uint4 codes;
  if (bits == 8) {
    const RoundedBytes rounded = round_to_bytes(key);
    codes = rounded.codes;
    if (place.quad % 8 == 0 && place.exists())
      scales.as<Half>()[place.quad / 8 * kRunTokens + place.token] = rounded.scale;
  } else {
    const RoundedLevels rounded = round_to_levels(call, key);
    codes = rounded.codes;
    if (place.quad == 0) scales.as<float>()[place.token] = rounded.scale;
  }

  // The eight threads of a piece each write at most one of its words.
  SHARED Uint2 all_pairs[kMostHeadThreads];
  all_pairs[thread_index()] = codes.xz | codes.yw << 16;
  wave_barrier();
  const auto* pairs = (const uint*)&all_pairs[thread_index() / 8 * 8];
  const uint word = place.quad % 8, pairs_in_word = bits == 3 ? 5 : 16 >> __builtin_ctz(bits);
  if (word >= bits || !place.exists()) return;
  uint packed = bits == 3 ? (pairs[15] >> word & 0x10001) << 15 : 0;
  for (uint i = 0; i < pairs_in_word; ++i) packed |= pairs[word * pairs_in_word + i] << i * bits;
  words[layout.key_word(place.quad / 8 * kRunTokens + place.token, word)] = packed;
}

DEVICE Float4 normed_and_turned(const InputCall& call, Float4 x, bool is_query, uint row, uint position) {
  const auto& constants = call.constants;
  const auto& arguments = call.arguments;
  const auto quads = constants_of<Float4>(call.buffers.constants);
  if (is_query ? bool(constants.query_norm) : bool(constants.key_norm)) {
    const Float4 weight = quads.from(is_query ? 0 : call.threads)[thread_index()];
    const float query_epsilon = arguments.query_epsilon, key_epsilon = arguments.key_epsilon;
    x = weight * normed_head(x, constants.heads.head_size, is_query ? query_epsilon : key_epsilon, call.threads);
  }
  const Rope rope{quads.from(3 * call.threads).as<const float>(), constants.pairs, bool(constants.adjacent_pairs),
                  bool(constants.on_axes), arguments.magnitude};
  params::Lags lags{};
  if (rope.on_axes) lags = constants_of<params::Place>(call.buffers.places)[row].lags;
  x = rope.turned(x, position, lags);
  if (constants.growth_rate != 0 && is_query) {
    const uint periods = position / constants.growth_period;
    x *= 1 + constants.growth_rate * log(float(1 + periods));
  }
  return x;
}

// Normalises and turns one head of one token, then stores it: a query for the next step, or a key and its value in the
// cache. A thread takes four numbers.
template <bool kCoded>
DEVICE void take_head(const InputCall& call) {
  const auto& buffers = call.buffers;
  const auto& arguments = call.arguments;
  const auto [size, group, kv_heads] = call.constants.heads;
  const uint row = group_y();
  uint head = arguments.first_head + group_x();
  const bool is_query = head < group * kv_heads;
  Float4 x, value = 0;
  if (is_query) {
    x = read_head(buffers.query_sources, row_start(arguments.query, row) + head * arguments.query_head_stride, size);
  } else {
    head -= group * kv_heads;
    x = read_head(buffers.key_sources, row_start(arguments.key, row) + head * size, size);
    value = read_head(buffers.value_sources, row_start(arguments.value, row) + head * size, size);
  }
  const NumberedSpan span = numbered_span(buffers.spans, buffers.rows, row);
  const uint position = span.position_of(row);
  x = normed_and_turned(call, x, is_query, row, position);
  if (kCoded) {
    const Float4 factors = constants_of<Float4>(buffers.constants).from(2 * call.threads)[thread_index()];
    x = rotated_head(x * factors, call.constants.rotation_run);
  }

  if (is_query) {
    const uint quads = padded_head(size) / 4;
    const uint query = head / group * arguments.query_rows + row * group + head % group;
    if (thread_index() < quads) array_of<Uint2>(buffers.queries).from(query * quads)[thread_index()] = pack_halves(x);
    return;
  }
  if (call.constants.value_epsilon >= 0) value = normed_head(value, size, call.constants.value_epsilon, call.threads);
  const CachePlace place{.run = run_of(call, span, head, position) + wave_index() / 2,
                         .token = position % kRunTokens,
                         .quad = thread_index() % 64,
                         .slab = slab_size(size)};
  if (!kCoded) return store_halves(call, place, x, value);
  const CodedRun layout{place.slab, call.constants.codes.key_bits};
  store_value_codes(call, place, layout, value);
  store_key_codes(call, place, layout, x);
}

}  // namespace

KERNEL(kMostHeadThreads) void attention_input(InputCall call) { take_head<false>(call); }
KERNEL(kMostHeadThreads) void attention_input_coded(InputCall call) { take_head<true>(call); }

// Copies the pages that a span will read from its ring to the longer copy or, going back, the last that it has written
// to its ring. A workgroup takes a share of a page's keys and of its values.
KERNEL(256) void copy_ring(Call<params::CopyRing> call) {
  const Window window{call.constants.window};
  const bool back(call.constants.back);
  const NumberedSpan span(call.buffers.spans, group_z());
  const uint end = ceil_div(back ? span.end() : span.position, kPageTokens);
  const uint first = (back ? span.position : window.first_visible(span.position)) / kPageTokens;
  if (first + group_y() >= end) return;
  const uint page = end - 1 - group_y();
  const uint ring = window.ring_page(span, page), copy = window.copied_page(span, page);
  const uint word = group_x() * call.threads + thread_index();
  const auto move = [&](params::In sources, params::Out targets, uint page_words) INLINED {
    if (word >= page_words) return;
    array_of<Uint4>(targets).from((back ? ring : copy) * page_words)[word] =
        array_of<Uint4>(sources).from((back ? copy : ring) * page_words)[word];
  };
  move(call.buffers.key_sources, call.buffers.keys, call.arguments.key_words);
  move(call.buffers.value_sources, call.buffers.values, call.arguments.value_words);
}

}  // namespace ridge::hip
