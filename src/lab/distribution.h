// Probabilities and KL divergence from logits.

#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace ridge {

// The softmax of a row of logits. In f64, because the divergences that matter are near 1e-6.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits), top_(std::ranges::max_element(logits) - logits.begin()), log_sum_(logits[top_]) {
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - log_sum_);
    log_sum_ += std::log(sum);
  }

  bool finite() const { return std::isfinite(log_sum_); }
  size_t top() const { return top_; }
  double log_probability(size_t token) const { return logits_[token] - log_sum_; }

  // KL(this || other), which is not a number if a logit of either is not.
  double divergence_to(const Distribution& other) const {
    double sum = 0;
    for (size_t token = 0; token < logits_.size(); ++token) {
      const double probability = std::exp(log_probability(token));
      if (probability != 0) sum += probability * (log_probability(token) - other.log_probability(token));
    }
    return std::max(sum, 0.0);
  }

 private:
  std::span<const float> logits_;
  size_t top_;
  double log_sum_;
};

}  // namespace ridge
