// The delta rule token by token: for a few tokens, and for chips without matrix units. A workgroup takes some columns
// of one value head of one span, and keeps that part of S in registers. Only the rule itself is serial: the
// convolutions before it and the norms after it are done for several tokens together.
//
// With a journal, the kernel verifies drafts: it leaves the slot as it is, and copies the inputs that the state depends
// on to the journal. Without results, it keeps the accepted drafts, whose rows it reads from there.

#include "backend/hip/kernels/delta/head.h"

namespace ridge::hip {

inline constexpr uint kOctet = 8;
inline constexpr uint kOwnQuads = kLanes / kOctet;  // of a query, a key or a column

// A lane's share of a query, a key or a column.
struct Share {
  Float4 quads[kOwnQuads];
};

DEVICE Share share_of(const Float4 (&all)[kLanes]) {
  Share share;
  UNROLL(i, kOwnQuads) share.quads[i] = all[i * kOctet + thread_index() % kOctet];
  return share;
}

// The kOwn neighbouring columns of S that eight lanes hold.
template <uint kOwn>
class Columns {
 public:
  using Values = Vector<float, kOwn>;

  DEVICE Columns(Array<Float4> state, uint padded_keys, uint first)
      : state_(state), pitch_(padded_keys / 4), own_(first * pitch_ + thread_index() % kOctet) {}

  DEVICE void load() {
    for_each_stored([](Float4& held, const Float4& stored) INLINED { held = stored; });
  }
  DEVICE void store() {
    for_each_stored([](const Float4& held, Float4& stored) INLINED { stored = held; });
  }

  DEVICE Values recall(const Share& cue) const {
    Values recalled;
    UNROLL(j, kOwn) {
      float sum = 0;
      UNROLL(i, kOwnQuads) sum = dot(held_[j].quads[i], cue.quads[i], sum);
      recalled[j] = wave_sum(sum, kOctet);
    }
    return recalled;
  }

  DEVICE void update(const Share& key, Values values, float decay, float strength) {
    const Values changes = strength * (values - decay * recall(key));
    UNROLL(j, kOwn) {
      UNROLL(i, kOwnQuads) held_[j].quads[i] = fma(key.quads[i], Float4(changes[j]), held_[j].quads[i] * decay);
    }
  }

 private:
  // Short keys have only the first half.
  template <class Visit>
  DEVICE void for_each_stored(Visit visit) {
    UNROLL(half, 2) {
      if (half == 1 && pitch_ < kLanes) break;
      UNROLL(j, kOwn) {
        Float4* column = &state_[own_ + j * pitch_];
        UNROLL(i, kOwnQuads / 2) visit(held_[j].quads[half * 2 + i], column[(half * 2 + i) * kOctet]);
      }
    }
  }

  Array<Float4> state_;
  uint pitch_;
  uint own_;
  Share held_[kOwn]{};
};

// kColumns is kLargestHead for a whole head of any size. The norm and the history of a divided head are left to
// delta_finish.
template <uint kTokens, uint kColumns, uint kOwn>
class Recurrence {
 public:
  DEVICE explicit Recurrence(const Call<params::DeltaRecurrent>& call)
      : layer_{call.constants.layer, call.buffers.layer, call.arguments},
        span_(layer_.span(group_y())),
        head_(layer_, span_, group_x()),
        journal_(call.buffers.journal),
        waves_(kWhole ? call.threads / kLanes : kColumns / kOwn * kOctet / kLanes) {}

  DEVICE void run() const {
    SHARED Tokens tokens;
    Columns<kOwn> columns(head_.state(), layer_.padded_keys(), first_column() + own_column());
    if (span_.position != 0) columns.load();
    for (uint first = 0;; first += kTokens) {
      const uint count = kTokens == 1 ? 1 : min(kTokens, span_.rows - first);
      const uint first_row = span_.first_row + first;
      const bool norms = kWhole && address_of(layer_.buffers.results) != 0;
      GatedNorm norm;
      if (norms && wave_index() < count) norm = GatedNorm(layer_, first_row + wave_index(), group_x());
      convolve(tokens, first, count);
      if (wave_index() == waves_ - 1 && lane_index() < count) tokens.rates[lane_index()] = rates(first_row);
      barrier();
      apply_rule(tokens, columns, first_row, count);
      const bool last = kTokens == 1 || first + count == span_.rows;
      if (last && !verifies()) columns.store();
      if (kWhole) barrier();
      if (norms) store_results(tokens, norm, first_row, count);
      if (last) break;
      barrier();
    }
    // The first wave has a token's norm to do.
    if (kWhole && !verifies() && wave_index() - 1 < 3) head_.advance_history(Role(wave_index() - 1));
  }

 private:
  static constexpr bool kWhole = kColumns == kLargestHead;
  static constexpr uint kRun = kTokens == 1 ? 1 : 4;  // tokens that a wave convolves together
  using Values = Columns<kOwn>::Values;

  struct Tokens {
    Float4 cues[kTokens][2][kLanes];       // the query and the key
    Float4 values[kTokens][kColumns / 4];  // in a whole head, each gives way to its column's answer
    Float2 rates[kTokens];                 // the decay, and the update's strength
  };

  DEVICE static uint first_column() { return kWhole ? 0 : group_z() * kColumns; }
  DEVICE static uint own_column() { return thread_index() / kOctet * kOwn; }
  DEVICE bool verifies() const { return address_of(journal_) != 0; }

  // A row is `mixed`, then alpha and beta. Heads that share a key write the same values.
  DEVICE uint journal_heads() const { return ceil_div(layer_.shape.value_heads, 32) * 32; }
  DEVICE uint journal_start(uint row) const { return row * (4 * layer_.quads() + 2 * journal_heads()); }

  DEVICE void convolve(Tokens& tokens, uint first, uint count) const {
#pragma nounroll
    for (uint task = wave_index(); task < 3 * ceil_div(count, kRun); task += waves_) {
      const auto role = Role(task % 3);
      const uint token = opaque(task / 3 * kRun);
      Channels channels = head_.channels(role);
      if (!kWhole && role == Role::Value)
        channels = {channels.in_layer + first_column() / 4, channels.in_head + first_column() / 4, kColumns / 4};
      const Convolved run = head_.convolve<kRun>(channels, first + token);
      if (role != Role::Value) {
        UNROLL(i, kRun) tokens.cues[token + i][uint(role)][lane_index()] = normalised(run.values[i], channels);
      } else if (lane_index() < kColumns / 4) {
        UNROLL(i, kRun) tokens.values[token + i][lane_index()] = !kWhole || channels.has_lane() ? run.values[i] : 0;
      }
      if (!verifies() || !channels.has_lane()) continue;
      UNROLL(i, kRun) {
        const uint start = journal_start(span_.first_row + first + token + i) / 4 + channels.in_layer;
        if (token + i < count) array_of<Float4>(journal_).from(start)[lane_index()] = run.inputs[i];
      }
    }
  }

  // A lane takes a token.
  DEVICE Float2 rates(uint first_row) const {
    const uint row = first_row + lane_index();
    const float alpha = layer_.alpha(row, group_x()), beta = layer_.beta(row, group_x());
    const Float2 found{exp(layer_.log_decay(alpha, group_x())), sigmoid(beta)};
    if (verifies()) {
      const uint at = journal_start(row) + 4 * layer_.quads() + group_x();
      array_of<float>(journal_)[at] = alpha;
      array_of<float>(journal_)[at + journal_heads()] = beta;
    }
    return found;
  }

  DEVICE void apply_rule(Tokens& tokens, Columns<kOwn>& columns, uint first_row, uint count) const {
    Share key = share_of(tokens.cues[0][1]);
    uint token = 0;
#pragma nounroll
    do {
      Values& values = ((Values*)tokens.values[token])[own_column() / kOwn];
      const Share query = share_of(tokens.cues[token][0]);
      columns.update(key, values, tokens.rates[token].x, tokens.rates[token].y);
      key = share_of(tokens.cues[min(token + 1, count - 1)][1]);
      const Values answers = columns.recall(query);
      const auto results = layer_.results(first_row + token, group_x()).from(first_column() / 4).template as<Values>();
      if (thread_index() % kOctet == 0) (kWhole ? values : results[own_column() / kOwn]) = answers;
    } while (++token < count);
  }

  // `norm` is that of the wave's first token.
  DEVICE void store_results(const Tokens& tokens, GatedNorm norm, uint first_row, uint count) const {
#pragma nounroll
    for (uint token = wave_index(); token < count; token += waves_) {
      if (token >= waves_) norm = GatedNorm(layer_, first_row + token, group_x());
      norm.store(layer_, first_row + token, group_x(), tokens.values[token][GatedNorm::own_quad(layer_)]);
    }
  }

  Layer layer_;
  params::Span span_;
  Head head_;
  params::Out journal_;
  uint waves_;
};

KERNEL(512) void delta_recurrent_token(Call<params::DeltaRecurrent> call) { Recurrence<1, 128, 2>(call).run(); }
KERNEL(512) void delta_recurrent_whole(Call<params::DeltaRecurrent> call) { Recurrence<16, 128, 2>(call).run(); }
KERNEL(256) void delta_recurrent_divided(Call<params::DeltaRecurrent> call) { Recurrence<16, 32, 1>(call).run(); }
KERNEL(128) void delta_recurrent_pairs(Call<params::DeltaRecurrent> call) { Recurrence<16, 32, 2>(call).run(); }

// What must wait for all workgroups of a divided head. Most workgroups apply the gated norm to eight rows, in place.
// Each of the last ones advances a span's history.
KERNEL(256) void delta_finish(Call<params::DeltaFinish> call) {
  constexpr uint kRows = 8;
  const Layer layer{call.constants, call.buffers.layer, call.arguments};
  const uint head = group_x();
  const uint waves = call.threads / kLanes;
  const uint rows = call.arguments.batch_rows;
  if (const uint row_groups = ceil_div(rows, kRows); group_y() >= row_groups) {
    const Head own(layer, layer.span(group_y() - row_groups), head);
    for (uint role = wave_index(); role < 3; role += waves) own.advance_history(Role(role));
    return;
  }
  for (uint row = group_y() * kRows + wave_index(); row < min((group_y() + 1) * kRows, rows); row += waves)
    GatedNorm(layer, row, head).store(layer, row, head, layer.results(row, head)[GatedNorm::own_quad(layer)]);
}

}  // namespace ridge::hip
