#include "backend/reference/reference_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "backend/host/kv_rows.h"
#include "format/codecs.h"
#include "graph/image_runs.h"

namespace ridge::reference {
namespace {

using Vector = std::vector<double>;

Vector load(const float* values, size_t count) { return {values, values + count}; }

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double gated(Epilogue gating, double gate, double value) {
  if (gating != Epilogue::ClampGated) return (gating == Epilogue::GeluGated ? gelu(gate) : silu(gate)) * value;
  gate = std::min<double>(gate, kGateLimit);
  return gate * sigmoid(kGateSlope * gate) * (std::clamp<double>(value, -kGateLimit, kGateLimit) + 1);
}

template <class T>
double dot(const Vector& a, const std::vector<T>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Vector normalised(Vector x, const std::optional<Norm>& norm) {
  if (!norm) return x;
  const double root = std::sqrt(dot(x, x) / x.size() + norm->epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= norm->weight[i] / root;
  return x;
}

// Calls visit(row, span, position) for the batch's tokens, in order.
template <class Visit>
void for_each_token(const Step& step, Visit visit) {
  uint32_t row = 0;
  for (const Span& span : step.spans) {
    for (uint32_t i = 0; i < span.rows; ++i) visit(row++, span, span.position + i);
  }
}

Vector turned(Vector head, const Rope& rope, uint32_t position, std::span<const ImageRun> images = {}) {
  const size_t pairs = rope.frequencies.size();
  for_each_angle(rope, images, position, [&](size_t m, double angle) {
    const double cosine = std::cos(angle) * rope.magnitude;
    const double sine = std::sin(angle) * rope.magnitude;
    const size_t first = rope.pairing == RopePairing::Halves ? m : 2 * m;
    const size_t second = rope.pairing == RopePairing::Halves ? m + pairs : 2 * m + 1;
    const double x = head[first];
    const double y = head[second];
    head[first] = x * cosine - y * sine;
    head[second] = x * sine + y * cosine;
  });
  return head;
}

// One sequence's keys and values for one cache head. A page is [token][head][key, value].
struct CacheHead {
  const Attention& op;
  CacheView pages;
  const Span& span;
  uint32_t head;

  uint16_t* key(uint32_t position) const {
    const size_t entry = position % kPageTokens * op.kv_heads + head;
    const size_t units = key_units() + info(op.kv_mode).value_bytes(op.head_size) / sizeof(uint16_t);
    return pages.page(span, position / kPageTokens) + entry * units;
  }
  uint16_t* value(uint32_t position) const { return key(position) + key_units(); }
  size_t key_units() const { return info(op.kv_mode).key_bytes(op.head_size) / sizeof(uint16_t); }
};

std::vector<float> rotated(const Vector& head, KvMode mode) {
  std::vector<float> result(head.begin(), head.end());
  rotate_head(mode, result);
  return result;
}

Vector attend_head(const std::vector<float>& query, const CacheHead& cache, uint32_t position, double sink) {
  std::vector<float> cached(query.size());
  const uint32_t first = cache.op.first_visible(position);
  Vector scores(end_of_visible(cache.op, cache.span, position) - first);
  for (uint32_t past = 0; past < scores.size(); ++past) {
    decode_key(cache.op.kv_mode, cache.key(first + past), cached);
    for (size_t i = 0; i < query.size(); ++i) scores[past] += double{query[i]} * cached[i];
    scores[past] /= std::sqrt(query.size());
  }
  const double peak = std::max(std::ranges::max(scores), sink);
  for (double& score : scores) score = std::exp(score - peak);
  const double total = std::reduce(scores.begin(), scores.end(), std::exp(sink - peak));

  Vector result(query.size());
  for (uint32_t past = 0; past < scores.size(); ++past) {
    decode_value(cache.op.kv_mode, cache.value(first + past), cached);
    for (size_t i = 0; i < result.size(); ++i) result[i] += scores[past] / total * cached[i];
  }
  return result;
}

// Also moves `history`, the taps - 1 rows before `present`, on by one token.
Vector convolve(const DeltaNet& op, const float* present, float* history) {
  const size_t width = op.mixed.width;
  std::vector<float> window(history, history + (op.taps - 1) * width);
  window.insert(window.end(), present, present + width);
  Vector result(width);
  for (size_t channel = 0; channel < width; ++channel) {
    for (size_t tap = 0; tap < op.taps; ++tap) {
      result[channel] += double{op.convolution[channel * op.taps + tap]} * window[tap * width + channel];
    }
    result[channel] = silu(result[channel]);
  }
  std::copy(window.begin() + width, window.end(), history);
  return result;
}

Vector scaled_to_length(const double* values, size_t count, double length) {
  Vector x(values, values + count);
  const double factor = length / std::sqrt(dot(x, x) + 1e-6);
  for (double& value : x) value *= factor;
  return x;
}

// Updates `state`, which is S as [value][key], and returns S'q.
Vector delta_rule(float* state, const Vector& q, const Vector& k, std::span<const double> v, double decay,
                  double beta) {
  Vector result(v.size());
  for (size_t j = 0; j < v.size(); ++j) {
    Vector column = load(state + j * k.size(), k.size());
    for (double& s : column) s *= decay;
    const double update = beta * (v[j] - dot(column, k));
    for (size_t i = 0; i < k.size(); ++i) column[i] += k[i] * update;
    result[j] = dot(column, q);
    std::ranges::copy(column, state + j * k.size());
  }
  return result;
}

double log_sum_exp(std::span<const float> logits, double factor) {
  const double peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp((logit - peak) * factor);
  return peak * factor + std::log(sum);
}

Vector product(const Matrix& matrix, const Vector& x, const std::vector<float>& bias) {
  std::vector<float> weights(matrix.columns);
  Vector result(matrix.rows);
  for (uint32_t i = 0; i < matrix.rows; ++i) {
    decode_row(matrix, i, weights);
    result[i] = dot(x, weights) + (bias.empty() ? 0 : bias[i]);
  }
  return result;
}

// 0 for an expert that takes no part.
Vector expert_weights(const Mixture& op, const Vector& logits) {
  std::vector<uint32_t> ranking(op.routed());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, std::greater(), [&](uint32_t e) { return logits[e]; });
  const auto share = [&](uint32_t rank) { return std::exp(logits[ranking[rank]] - logits[ranking[0]]); };
  double total = 0;
  for (uint32_t rank = 0; rank < (op.renormalised ? op.chosen : op.routed()); ++rank) total += share(rank);
  Vector weights(logits.size());
  for (uint32_t rank = 0; rank < op.chosen; ++rank) weights[ranking[rank]] = share(rank) / total;
  for (size_t e = op.routed(); e < logits.size(); ++e) weights[e] = sigmoid(logits[e]);
  for (size_t e = 0; e < op.expert_scales.size(); ++e) weights[e] *= op.expert_scales[e];
  return weights;
}

}  // namespace

void project(const Project& op, const Step& step) {
  const RowView input = step.memory.rows(op.input);
  const RowView output = step.memory.rows(op.output);
  std::vector<Vector> x(step.rows);
  for (uint32_t row = 0; row < step.rows; ++row) x[row] = normalised(load(input[row], op.input.width), op.norm);

  std::vector<float> weights(op.input.width);
  for (size_t part = 0; part < op.parts.size(); ++part) {
    const auto& [matrix, bias] = op.parts[part];
    for (uint32_t i = 0; i < matrix.rows; ++i) {
      decode_row(matrix, i, weights);
      for (uint32_t row = 0; row < step.rows; ++row) {
        const double product = dot(x[row], weights) + (bias.empty() ? 0 : bias[i]);
        switch (op.epilogue) {
          case Epilogue::Store:
            output[row][op.part_offset(part) + i] = product;
            break;
          case Epilogue::Add:
            output[row][i] += product;
            break;
          case Epilogue::SiluGated:
          case Epilogue::GeluGated:
          case Epilogue::ClampGated:
            output[row][i] = part == 0 ? product : gated(op.epilogue, output[row][i], product);
            break;
        }
      }
    }
  }
}

void attend(const Attention& op, const Step& step) {
  const RowView queries = step.memory.rows(op.query);
  const RowView keys = step.memory.rows(op.key);
  const RowView values = step.memory.rows(op.value);
  const RowView output = step.memory.rows(op.output);
  const CacheView pages = step.cache;
  const size_t size = op.head_size;
  std::optional<Norm> value_norm;
  if (op.value_epsilon) value_norm = {std::vector(size, 1.0F), *op.value_epsilon};

  for_each_token(step, [&](uint32_t row, const Span& span, uint32_t position) {
    for (uint32_t head = 0; head < op.kv_heads && op.appends(); ++head) {
      const CacheHead cache{op, pages, span, head};
      const Vector key =
          turned(normalised(load(keys[row] + head * size, size), op.key_norm), op.rope, position, span.images);
      encode_key(op.kv_mode, rotated(key, op.kv_mode), cache.key(position));
      const Vector value = normalised(load(values[row] + head * size, size), value_norm);
      encode_value(op.kv_mode, std::vector<float>(value.begin(), value.end()), cache.value(position));
    }
  });
  if (step.only_appends) return;
  for_each_token(step, [&](uint32_t row, const Span& span, uint32_t position) {
    for (uint32_t head = 0; head < op.heads; ++head) {
      const size_t first = size_t{head} * op.head_stride();
      Vector query =
          turned(normalised(load(queries[row] + first, size), op.query_norm), op.rope, position, span.images);
      for (auto& value : query) value *= op.growth.at(position);
      const double sink = op.sinks.empty() ? -std::numeric_limits<double>::infinity() : op.sinks[head];
      const Vector result =
          attend_head(rotated(query, op.kv_mode), {op, pages, span, head / (op.heads / op.kv_heads)}, position, sink);
      for (size_t i = 0; i < size; ++i) {
        output[row][head * size + i] =
            result[i] * (op.has_gate() ? sigmoid(step.memory.rows(op.gates())[row][first + i]) : 1);
      }
    }
  });
}

void delta_net(const DeltaNet& op, const Step& step) {
  const RowView mixed = step.memory.rows(op.mixed);
  const RowView gate = step.memory.rows(op.gate);
  const RowView alpha = step.memory.rows(op.alpha);
  const RowView beta = step.memory.rows(op.beta);
  const RowView output = step.memory.rows(op.output);
  const size_t matrix_size = size_t{op.key_size} * op.value_size;
  const size_t key_width = size_t{op.key_heads} * op.key_size;
  const size_t slot_floats = state_size(op).recurrent_bytes_per_slot / sizeof(float);
  std::vector<float> copy;

  for_each_token(step, [&](uint32_t row, const Span& span, uint32_t position) {
    auto* slot = step.memory.slots(step.op).at<float>(span.slot);
    if (step.pass == Pass::Verify) {
      if (position == span.position) copy.assign(slot, slot + slot_floats);
      slot = copy.data();
    }
    if (position == 0) std::fill_n(slot, slot_floats, 0.0F);
    const Vector convolved = convolve(op, mixed[row], slot + op.value_heads * matrix_size);

    for (uint32_t head = 0; head < op.value_heads; ++head) {
      const size_t key_head =
          op.order == HeadOrder::Tiled ? head % op.key_heads : head / (op.value_heads / op.key_heads);
      const size_t column = size_t{head} * op.value_size;
      const Vector q = scaled_to_length(&convolved[key_head * op.key_size], op.key_size, 1 / std::sqrt(op.key_size));
      const Vector k = scaled_to_length(&convolved[key_width + key_head * op.key_size], op.key_size, 1);
      const std::span v(&convolved[2 * key_width + column], op.value_size);
      const double decay = std::exp(op.decay_rate[head] * softplus(double{alpha[row][head]} + op.decay_bias[head]));
      const Vector result =
          normalised(delta_rule(slot + head * matrix_size, q, k, v, decay, sigmoid(beta[row][head])), op.norm);
      for (size_t i = 0; i < result.size(); ++i)
        output[row][column + i] = result[i] * (op.sigmoid_gate ? sigmoid : silu)(gate[row][column + i]);
    }
  });
}

void mix_experts(const Mixture& op, const Step& step) {
  for (uint32_t row = 0; row < step.rows; ++row) {
    const Vector input = load(step.memory.rows(op.input)[row], op.input.width);
    const Vector n = normalised(input, op.norm);
    const Vector weights = expert_weights(op, product(op.router, normalised(input, op.routing_norm()), op.router_bias));
    float* output = step.memory.rows(op.output)[row];
    for (size_t e = 0; e < weights.size(); ++e) {
      if (weights[e] == 0) continue;
      const Expert& expert = op.experts[e];
      Vector hidden = product(expert.up, n, expert.up_bias);
      std::ranges::transform(hidden, product(expert.gate, n, expert.gate_bias), hidden.begin(),
                             [&](double up, double gate) { return gated(op.gating, gate, up); });
      const Vector result = product(expert.down, hidden, expert.down_bias);
      for (size_t i = 0; i < result.size(); ++i) output[i] += weights[e] * result[i];
    }
  }
}

void layer_norm(const LayerNorm& op, const Step& step) {
  for (uint32_t row = 0; row < step.rows; ++row) {
    float* input = step.memory.rows(op.input)[row];
    for (size_t i = 0; op.branch && i < op.input.width; ++i) input[i] += step.memory.rows(*op.branch)[row][i];
    Vector x = load(input, op.input.width);
    const double mean = std::reduce(x.begin(), x.end()) / x.size();
    for (double& value : x) value -= mean;
    std::ranges::transform(normalised(x, op.norm), op.bias, step.memory.rows(op.output)[row], std::plus());
  }
}

void activate(const Activate& op, const Step& step) {
  for (uint32_t row = 0; row < step.rows; ++row) {
    for (float& x : std::span(step.memory.rows(op.output)[row], op.output.width)) {
      x = op.function == Activation::Gelu       ? x * (1 + std::erf(x / std::numbers::sqrt2)) / 2
          : op.function == Activation::TanhGelu ? gelu(x)
                                                : std::tanh(x);
    }
  }
}

void attend_fully(const FullAttention& op, const Step& step) {
  const size_t size = op.head_size;
  uint32_t first = 0;
  for (const Span& span : step.spans) {
    for (size_t start = 0; start < op.heads * size; start += size) {
      const auto head = [&](Slice slice, uint32_t row) { return step.memory.rows(slice)[first + row] + start; };
      std::vector<Vector> keys(span.rows);
      for (uint32_t row = 0; row < span.rows; ++row) keys[row] = turned(load(head(op.key, row), size), op.rope, row);
      for (uint32_t row = 0; row < span.rows; ++row) {
        const Vector query = turned(load(head(op.query, row), size), op.rope, row);
        Vector weights(span.rows);
        for (uint32_t key = 0; key < span.rows; ++key) weights[key] = dot(query, keys[key]) / std::sqrt(size);
        const double peak = std::ranges::max(weights);
        for (double& weight : weights) weight = std::exp(weight - peak);
        const double total = std::reduce(weights.begin(), weights.end());
        Vector sum(size);
        for (uint32_t key = 0; key < span.rows; ++key) {
          const float* value = head(op.value, key);
          for (size_t i = 0; i < size; ++i) sum[i] += weights[key] / total * value[i];
        }
        std::ranges::copy(sum, head(op.output, row));
      }
    }
    first += span.rows;
  }
}

std::vector<Candidates> pick(const Pick& op, const Step& step) {
  std::vector<Candidates> picked;
  for (const Output& output : step.outputs) {
    const std::span logits(step.memory.rows(op.logits)[step.logits_row(picked.size())], op.logits.width);
    if (op.cap > 0 && step.pass != Pass::Pick) {
      for (float& logit : logits) logit = op.cap * std::tanh(double{logit} / op.cap);
    }
    adjust_logits(output, logits);
    std::vector<Candidate> best(logits.size());
    for (uint32_t token = 0; token < logits.size(); ++token) best[token] = {token, logits[token]};
    std::ranges::sort(best, ranks_before);
    best.resize(output.candidates);
    picked.push_back({best, static_cast<float>(log_sum_exp(logits, output.inverse_temperature))});
  }
  return picked;
}

}  // namespace ridge::reference
