#include "tune/concerns.h"

#include <algorithm>
#include <limits>

#include "base/text_format.h"
#include "measure/samples.h"

namespace ridge {
namespace {

constexpr double kFarBehind = 5;
constexpr double kRegression = 1.5;

// How many times too slow a variant is at the batch size that suits it best. It is compared with the fastest variant
// that runs the same kernels and, since a driver can ruin a whole kernel, with the median of all others.
double shortfall(const VariantResult& variant, const ShapeResult& shape) {
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [rows, seconds] : variant.seconds) {
    std::vector<double> others;
    double standard = seconds;
    for (const VariantResult& other : shape.variants) {
      if (&other == &variant || !other.fault.empty() || !other.seconds.contains(rows)) continue;
      others.push_back(other.seconds.at(rows));
      if (other.kernels == variant.kernels) standard = std::min(standard, others.back());
    }
    if (!others.empty()) standard = std::min(standard, median(others));
    least = std::min(least, seconds / standard);
  }
  return least;
}

struct Evidence {
  std::string fault;
  std::vector<double> shortfalls;
  std::vector<double> slowdowns;
};

}  // namespace

std::vector<Concern> find_concerns(const Record& record) {
  std::map<std::string, Evidence> variants;
  for (const auto& [key, shape] : record.shapes) {
    for (const VariantResult& variant : shape.variants) {
      Evidence& evidence = variants[shape.op + "=" + variant.name];
      if (!variant.fault.empty()) evidence.fault = format_text("{} ({})", variant.fault, key);
      if (!variant.seconds.empty()) evidence.shortfalls.push_back(shortfall(variant, shape));
      if (variant.slowdown > 0) evidence.slowdowns.push_back(variant.slowdown);
    }
  }

  using enum Concern::Kind;
  std::vector<Concern> concerns;
  concerns.reserve(record.fatal.size());
  for (const std::string& name : record.fatal)
    concerns.push_back({.kind = Fatal, .variant = name, .detail = "was being tried twice when Ridge died"});
  for (const auto& [name, evidence] : variants) {
    if (record.fatal.contains(name)) continue;
    if (!evidence.fault.empty()) concerns.push_back({.kind = Rejected, .variant = name, .detail = evidence.fault});
    if (const double times = evidence.shortfalls.empty() ? 0 : median(evidence.shortfalls); times >= kFarBehind) {
      concerns.push_back({.kind = Slow,
                          .variant = name,
                          .detail = format_text("is {:.0f} times slower than comparable variants", times)});
    }
    if (const double times = evidence.slowdowns.empty() ? 0 : median(evidence.slowdowns); times >= kRegression) {
      concerns.push_back({.kind = SlowerThanBefore,
                          .variant = name,
                          .detail = format_text("is {:.1f} times slower than with {}", times, record.previous_driver)});
    }
  }
  return concerns;
}

void compare_with_previous(ShapeResult& shape, const ShapeResult& previous) {
  for (VariantResult& variant : shape.variants) {
    const auto before = std::ranges::find(previous.variants, variant.name, &VariantResult::name);
    if (before == previous.variants.end()) continue;
    std::vector<double> ratios;
    for (const auto& [rows, seconds] : variant.seconds) {
      if (before->seconds.contains(rows)) ratios.push_back(seconds / before->seconds.at(rows));
    }
    if (!ratios.empty()) variant.slowdown = median(ratios);
  }
}

}  // namespace ridge
