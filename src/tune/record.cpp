#include "tune/record.h"

#include <algorithm>
#include <charconv>

#include "base/split.h"
#include "base/text_format.h"

namespace ridge {
namespace {

constexpr std::string_view kHeading = "ridge tuning record, version 2";

std::string line(std::initializer_list<std::string_view> fields) {
  std::string text;
  for (const std::string_view field : fields) {
    for (const char letter : field) text += letter == '\t' || letter == '\n' ? ' ' : letter;
    text += '\t';
  }
  text.back() = '\n';
  return text;
}

template <class Number>
bool parse_positive(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number > 0;
}

using Fields = std::vector<std::string_view>;

bool parse_device_line(const Fields& fields, Record& record) {
  if (fields[0] == "device" && fields.size() == 6) {
    record.backend = fields[1];
    record.hardware = fields[2];
    record.driver = fields[3];
    record.kernels = fields[4];
    record.previous_driver = fields[5];
  } else if (fields[0] == "setting" && fields.size() == 3) {
    record.device_settings.emplace(fields[1], fields[2]);
  } else if (fields[0] == "fatal" && fields.size() == 2) {
    record.fatal.emplace(fields[1]);
  } else if (fields[0] == "suspect" && fields.size() == 2) {
    record.suspects.emplace(fields[1]);
  } else if (fields[0] == "compiler has crashed") {
    record.compiler_has_crashed = true;
  } else {
    return false;
  }
  return true;
}

bool parse_shape_line(const Fields& fields, ShapeResult& shape) {
  uint32_t rows = 0;
  if (fields[0] == "variant" && fields.size() == 4) {
    shape.variants.push_back(
        {.name = std::string(fields[1]), .kernels = std::string(fields[2]), .fault = std::string(fields[3])});
    return true;
  }
  if (shape.variants.empty()) return false;
  if (fields[0] == "slowdown" && fields.size() == 2) return parse_positive(fields[1], shape.variants.back().slowdown);
  if (fields.size() != 3 || !parse_positive(fields[1], rows)) return false;
  if (fields[0] == "seconds") return parse_positive(fields[2], shape.variants.back().seconds[rows]);
  const auto chosen = std::ranges::find(shape.variants, fields[2], &VariantResult::name);
  if (fields[0] != "choice" || chosen == shape.variants.end() || !chosen->seconds.contains(rows)) return false;
  shape.choices.push_back({.most_rows = rows, .variant = chosen->name});
  return true;
}

}  // namespace

double ShapeResult::chosen_seconds(const VariantChoice& choice) const {
  return std::ranges::find(variants, choice.variant, &VariantResult::name)->seconds.at(choice.most_rows);
}

std::vector<VariantChoice> ShapeResult::ranges() const {
  std::vector<VariantChoice> joined;
  for (const VariantChoice& choice : choices) {
    if (!joined.empty() && joined.back().variant == choice.variant) joined.pop_back();
    joined.push_back(choice);
  }
  return joined;
}

std::string to_text(const Record& record) {
  std::string text = line({kHeading}) + line({"device", record.backend, record.hardware, record.driver, record.kernels,
                                              record.previous_driver});
  for (const auto& [name, value] : record.device_settings) text += line({"setting", name, value});
  for (const std::string& name : record.fatal) text += line({"fatal", name});
  for (const std::string& name : record.suspects) text += line({"suspect", name});
  if (record.compiler_has_crashed) text += line({"compiler has crashed"});
  for (const auto& [key, shape] : record.shapes) {
    text += line({"shape", key, shape.op});
    for (const VariantResult& variant : shape.variants) {
      text += line({"variant", variant.name, variant.kernels, variant.fault});
      if (variant.slowdown > 0) text += format_text("slowdown\t{:.4g}\n", variant.slowdown);
      for (const auto& [rows, seconds] : variant.seconds) text += format_text("seconds\t{}\t{:.5g}\n", rows, seconds);
    }
    for (const VariantChoice& choice : shape.choices) {
      text += line({"choice", std::to_string(choice.most_rows), choice.variant});
    }
  }
  return text;
}

std::optional<Record> parse_record(std::string_view text) {
  const Fields lines = split(text, '\n');
  if (lines[0] != kHeading) return {};
  Record record;
  ShapeResult* shape = nullptr;
  for (const std::string_view each : std::span(lines).subspan(1)) {
    if (each.empty()) continue;
    const Fields fields = split(each, '\t');
    if (fields[0] == "shape" && fields.size() == 3) {
      shape = &(record.shapes[std::string(fields[1])] = {.op = std::string(fields[2])});
    } else if (!(shape == nullptr ? parse_device_line(fields, record) : parse_shape_line(fields, *shape))) {
      return {};
    }
  }
  return record;
}

}  // namespace ridge
