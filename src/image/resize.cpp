#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ridge {
namespace {

// Weights are in fixed point, with room for a byte and for the filters' overshoot.
constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

// Keys's kernel with a = -0.5.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }
double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

struct Filter {
  double (*weight)(double);
  double radius;
};
constexpr Filter kFilters[] = {{triangle, 1}, {cubic, 2}, {lanczos, 3}};  // by Resampling

// The consecutive inputs that make one output.
struct Taps {
  uint32_t first = 0;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_for(uint32_t inputs, uint32_t outputs, const Filter& filter) {
  // When shrinking, the filter widens so that every input counts.
  const double step = static_cast<double>(inputs) / outputs, stretch = std::max(step, 1.0);
  const double reach = filter.radius * stretch, squeeze = 1 / stretch;
  std::vector<Taps> all(outputs);
  std::vector<double> exact;
  for (uint32_t output = 0; output < outputs; ++output) {
    const double centre = (output + 0.5) * step;
    Taps& taps = all[output];
    taps.first = static_cast<uint32_t>(std::max(std::floor(centre - reach + 0.5), 0.0));
    const uint32_t end = std::min(static_cast<uint32_t>(std::floor(centre + reach + 0.5)), inputs);
    exact.clear();
    for (uint32_t input = taps.first; input < end; ++input)
      exact.push_back(filter.weight((input - centre + 0.5) * squeeze));
    const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
    for (const double weight : exact)
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / sum * (1 << kFractionBits))));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255)); }

Picture with_width(const Picture& picture, uint32_t width, const Filter& filter) {
  const std::vector<Taps> columns = taps_for(picture.size.width, width, filter);
  Picture result({width, picture.size.height});
  uint8_t* out = result.rgb.data();
  for (uint32_t y = 0; y < picture.size.height; ++y) {
    for (const Taps& taps : columns) {
      const uint8_t* in = picture.pixel(taps.first, y);
      int32_t red = kHalf, green = kHalf, blue = kHalf;
      for (const int32_t weight : taps.weights) {
        red += *in++ * weight;
        green += *in++ * weight;
        blue += *in++ * weight;
      }
      for (const int32_t sum : {red, green, blue}) *out++ = to_byte(sum);
    }
  }
  return result;
}

Picture with_height(const Picture& picture, uint32_t height, const Filter& filter) {
  Picture result({picture.size.width, height});
  std::vector<int32_t> sums(picture.size.width * Picture::kChannels);
  uint8_t* out = result.rgb.data();
  for (const Taps& taps : taps_for(picture.size.height, height, filter)) {
    std::ranges::fill(sums, kHalf);
    const uint8_t* in = picture.pixel(0, taps.first);
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += *in++ * weight;
    }
    out = std::ranges::transform(sums, out, to_byte).out;
  }
  return result;
}

}  // namespace

// Each pass rounds to bytes, so their order shows in the result.
Picture resized(const Picture& picture, PictureSize size, Resampling resampling) {
  const Filter& filter = kFilters[static_cast<size_t>(resampling)];
  const PictureSize given = picture.size;
  if (size == given) return picture;
  if (size.width == given.width) return with_height(picture, size.height, filter);
  if (size.height == given.height) return with_width(picture, size.width, filter);
  const bool shrinks_tall_strip = given.height > 100 * given.width && size.height < given.height;
  return shrinks_tall_strip ? with_width(with_height(picture, size.height, filter), size.width, filter)
                            : with_height(with_width(picture, size.width, filter), size.height, filter);
}

}  // namespace ridge
