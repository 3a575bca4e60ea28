#include "workshop/comparison_page.h"

#include <algorithm>

#include "base/printable.h"
#include "base/text_format.h"

namespace ridge {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>ridge compare</title>
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 44rem; margin: 2rem auto; padding: 0 1rem }
code { overflow-wrap: anywhere }
svg { width: 100%; font-size: 12px; fill: currentColor }
polyline { fill: none; stroke: currentColor; stroke-width: 2 }
line { stroke: #8886 }
.a { color: #2b7bd6 } .b { color: #d9730d } polyline.b { stroke-dasharray: 6 3 }
</style>
<h1>B against A</h1>
)";

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text, 1000)) {
    safe += std::string_view("<>&\"'").find(letter) == std::string_view::npos ? std::string(1, letter)
                                                                              : format_text("&#{};", +letter);
  }
  return safe;
}

std::string plot(const TestComparison& test) {
  const double low = 0.98 * std::min(std::ranges::min(test.first), std::ranges::min(test.second));
  const double high = 1.02 * std::max(std::ranges::max(test.first), std::ranges::max(test.second));
  const auto y = [&](double speed) { return 170 - 160 * (speed - low) / (high - low); };
  std::string svg = R"(<svg viewBox="0 0 640 200" role="img" aria-label="Tokens a second in each round">)";
  for (const double speed : {low, (low + high) / 2, high}) {
    svg += format_text(
        R"(<line x1="70" x2="630" y1="{0:.1f}" y2="{0:.1f}"/><text x="62" y="{0:.1f}" dy="4" text-anchor="end">{1:.1f}</text>)",
        y(speed), speed);
  }
  for (const std::vector<double>* speeds : {&test.first, &test.second}) {
    svg += format_text(R"(<polyline class="{}" points=")", speeds == &test.first ? 'a' : 'b');
    for (size_t i = 0; i < speeds->size(); ++i) {
      svg += format_text("{:.1f},{:.1f} ", 70 + 560.0 * i / (speeds->size() - 1), y((*speeds)[i]));
    }
    svg += R"("/>)";
  }
  return svg + format_text(R"(<text x="350" y="192" text-anchor="middle">tok/s in rounds 1 to {}</text></svg>)",
                           test.first.size());
}

}  // namespace

std::string comparison_page(std::string_view first, std::string_view second, std::span<const TestComparison> tests) {
  std::string page = format_text(
      R"({}<p><b class="a">A</b> (solid): <code>{}</code><br><b class="b">B</b> (dashed): <code>{}</code></p>)", kHead,
      escaped(first), escaped(second));
  for (const TestComparison& test : tests) {
    const Ratio ratio = test.ratio();
    page += format_text(
        "\n<h2>{}: {}</h2>\n<p>{:.1f} against {:.1f} tok/s. The ratio is {:.3f}, with a 99% interval of {:.3f} to "
        "{:.3f}.</p>\n{}",
        escaped(test.test), verdict_name(ratio), median(test.second), median(test.first), ratio.estimate,
        ratio.interval.low, ratio.interval.high, plot(test));
  }
  return page + "\n</html>\n";
}

}  // namespace ridge
