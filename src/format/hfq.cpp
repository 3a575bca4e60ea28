#include "format/hfq.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "format/header_reader.h"
#include "format/json.h"

namespace ridge {
namespace {

using Json = nlohmann::json;

constexpr uint32_t kMaxTensors = 1 << 18;  // large, because every expert has its own tensors
constexpr uint8_t kMaxRank = 8;
constexpr size_t kMaxMetadataBytes = size_t{256} << 20;
constexpr size_t kMaxValues = size_t{1} << 21;
constexpr int kMaxDepth = 32;

constexpr std::string_view kScalesEnding = ".awq_scale.weight";

// The types that GGUF has too.
constexpr std::array<std::pair<uint8_t, WeightType>, 4> kCommonTypes{
    {{1, WeightType::F16}, {2, WeightType::F32}, {3, WeightType::Q8_0}, {16, WeightType::BF16}}};

// Types in published files that Ridge cannot compute with. A folder has the integers too, under that name.
constexpr auto kForeignTypes = std::to_array<std::pair<uint8_t, std::string_view>>({
    {14, "MQ8"},
    {17, "MQ3"},
    {18, "MQ2"},
    {19, "MQ2-Lloyd"},
    {20, "MQ3-Lloyd"},
    {30, "MQ4-Lloyd"},
    {31, "MQ5"},
    {45, "MQ4C"},
    {50, "MQ2-V2"},
    {52, "MQ4-V2-Lloyd"},
    {53, "MQ4-G128-V2"},
    {54, "I64"},
});

std::string foreign_name(uint8_t id) {
  for (const auto& [foreign, name] : kForeignTypes) {
    if (foreign == id) return std::string(name);
  }
  return format_text("HFQ type {}", id);
}

std::optional<WeightType> type_of(uint8_t id) {
  for (const auto& [common, type] : kCommonTypes) {
    if (common == id) return type;
  }
  for (const WeightTypeInfo& known : weight_types()) {
    if (static_cast<uint32_t>(known.type) == kHfqTypeBase + id) return known.type;
  }
  return std::nullopt;
}

class Parser : HeaderReader {
 public:
  using HeaderReader::HeaderReader;

  Checkpoint::Contents parse() {
    take(kHfqMagic.size());
    if (const auto version = number<uint32_t>(); version != kHfqVersion) {
      throw InputError("{} is HFQ version {}, and Ridge reads {}; use the model's GGUF or safetensors form",
                       printable_path(file_.path()), version, kHfqVersion);
    }
    number<uint32_t>();  // the configuration names the architecture more exactly
    const auto count = number<uint32_t>();
    const auto metadata_offset = number<uint64_t>();
    const auto data_offset = number<uint64_t>();
    if (count > kMaxTensors)
      file_.refuse_damaged(format_text("it claims {} tensors, past the limit of {}", count, kMaxTensors));
    if (metadata_offset < kHfqHeaderBytes) file_.refuse_damaged("its metadata overlaps its header");
    take(metadata_offset - kHfqHeaderBytes);

    Checkpoint::Contents contents{.container = Container::Hfq, .path = file_.path()};
    read_metadata(Json::parse(take(object_size()), nullptr, /*allow_exceptions=*/false), contents);
    if (number<uint32_t>() != count) file_.refuse_damaged("its two counts of tensors differ");
    std::vector<TensorEntry> entries;
    for (uint64_t offset = 0; entries.size() < count; offset += entries.back().bytes) {
      entries.push_back(tensor_entry(offset));
    }
    if (data_offset < position() || data_offset > UINT32_MAX) {
      file_.refuse_damaged("its data starts at an impossible place");
    }
    file_.attach_data(std::move(entries), data_offset, contents.tensors);
    fold_scales(contents.tensors);
    return contents;
  }

 private:
  [[noreturn]] void refuse_metadata() const { file_.refuse_damaged("its metadata is malformed or too large"); }

  // The metadata has no length: it ends where its object closes.
  size_t object_size() const {
    int depth = 0;
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < rest_.size(); ++i) {
      const char c = rest_[i];
      if (quoted) {
        i += c == '\\' ? 1 : 0;
        quoted = c != '"';
      } else {
        quoted = c == '"';
        depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
        values += c == ',' || c == '{' || c == '[' ? 1 : 0;
        if (depth <= 0) return i + 1;
      }
      if (depth > kMaxDepth || values > kMaxValues || i > kMaxMetadataBytes) refuse_metadata();
    }
    file_.refuse_cut_header();
  }

  void read_metadata(Json root, Checkpoint::Contents& contents) const {
    if (!root.is_object() || !root["config"].is_object()) refuse_metadata();
    for (const char* name : {"config", "generation_config", "tokenizer", "tokenizer_config"}) {
      Json& member = root[name];
      if (member.is_null()) continue;
      contents.sidecars[std::string(name) + ".json"] =
          member.is_string() ? std::move(member.get_ref<std::string&>()) : member.dump();
    }
    for (const auto& [name, prefix] : {std::pair{"config.json", ""}, {"generation_config.json", "generation."}}) {
      const auto text = contents.sidecars.find(name);
      if (text != contents.sidecars.end() && !flatten_json(text->second, prefix, contents.metadata)) refuse_metadata();
    }
    if (const Json& keys = root["gguf_meta"]; keys.is_object()) read_gguf_keys(keys, contents.metadata);
  }

  // A file made from a GGUF has Hugging Face's names, but does not say whose conventions its values follow. So it must
  // be of an architecture for which the two agree.
  void read_gguf_keys(const Json& keys, Metadata& metadata) const {
    const std::string_view type = metadata.text("model_type").value_or("");
    const auto scaling = keys.find(format_text("{}.rope.scaling.type", type));
    if ((type != "qwen2" && type != "qwen3") || (scaling != keys.end() && *scaling != "none")) {
      throw InputError(
          "{} was made from a GGUF, which leaves the order of its rows or its RoPE scaling in doubt; run that GGUF, or "
          "give it to `ridge convert`",
          printable_path(file_.path()));
    }
    for (const auto& [key, value] : keys.items()) {
      if (key.starts_with("tokenizer.") && !flatten_json(Json{{key, value}}.dump(), "", metadata)) refuse_metadata();
    }
  }

  TensorEntry tensor_entry(uint64_t offset) {
    Tensor tensor{.name = std::string(take(number<uint16_t>()))};
    const auto id = number<uint8_t>();
    const auto rank = number<uint8_t>();
    if (rank > kMaxRank) file_.refuse_damaged(format_text("tensor {} has {} dimensions", printable(tensor.name), rank));
    while (tensor.shape.size() < rank) tensor.shape.push_back(number<uint32_t>());
    number<uint32_t>();  // the size of a group, which follows from the type
    const auto bytes = number<uint64_t>();
    const uint64_t elements = file_.count_elements(tensor);

    tensor.type = type_of(id);
    tensor.type_name = tensor.type ? std::string(info(*tensor.type).name) : foreign_name(id);
    // Groups run on from row to row, and the last may be padded.
    if (tensor.type && bytes != ceil_div(elements, info(*tensor.type).block_weights) * info(*tensor.type).block_bytes) {
      file_.refuse_damaged(format_text("the size of tensor {} does not match its shape", printable(tensor.name)));
    }
    return {std::move(tensor), offset, bytes};
  }

  void fold_scales(std::vector<Tensor>& tensors) const {
    std::ranges::sort(tensors, {}, &Tensor::name);
    const auto is_scales = [](const Tensor& tensor) { return tensor.name.ends_with(kScalesEnding); };
    for (const Tensor& scales : tensors) {
      if (!is_scales(scales)) continue;
      const std::string name = scales.name.substr(0, scales.name.size() - kScalesEnding.size()) + ".weight";
      const auto matrix = std::ranges::lower_bound(tensors, name, {}, &Tensor::name);
      if (matrix == tensors.end() || matrix->name != name || is_scales(*matrix) || matrix->input_scales ||
          matrix->shape.size() < 2 || matrix->shape.back() != scales.elements()) {
        file_.refuse_damaged(format_text("{} fits no matrix", printable(scales.name)));
      }
      std::vector<float> values = scales.floats();
      if (!std::ranges::all_of(values, [](float value) { return std::isnormal(value); })) {
        file_.refuse_damaged(format_text("{} holds a scale that cannot be divided by", printable(scales.name)));
      }
      matrix->input_scales = std::make_shared<const std::vector<float>>(std::move(values));
      matrix->type_name += "+AWQ";
    }
    std::erase_if(tensors, is_scales);
  }
};

}  // namespace

Checkpoint::Contents read_hfq(const ModelFile& file) { return Parser(file).parse(); }

uint8_t hfq_type_id(WeightType type) {
  for (const auto& [id, common] : kCommonTypes) {
    if (common == type) return id;
  }
  return static_cast<uint32_t>(type) - kHfqTypeBase;
}

}  // namespace ridge
