#include "format/checkpoint.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "format/codecs.h"
#include "format/gguf.h"
#include "format/hfq.h"
#include "format/model_file.h"
#include "format/safetensors.h"

namespace ridge {
namespace {

constexpr size_t kMaxSidecarBytes = size_t{256} << 20;

WeightType computable_type(const Tensor& tensor) {
  if (tensor.type) return *tensor.type;
  throw InputError("tensor {} is stored as {}, which Ridge does not run; use another quantisation, such as Q4_K_M",
                   printable(tensor.name), tensor.type_name);
}

}  // namespace

const char* container_name(Container container) {
  return container == Container::Gguf ? "gguf" : container == Container::Hfq ? "hfq" : "safetensors";
}

uint64_t Tensor::elements() const { return std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies{}); }

Matrix Tensor::matrix() const {
  const uint64_t columns = shape.empty() ? 1 : shape.back();
  const uint64_t rows = elements() / columns;
  if (rows > UINT32_MAX) throw InputError("tensor {} has too many rows; use a smaller model", printable(name));
  const WeightType stored = computable_type(*this);
  if (columns % info(stored).block_weights != 0) {
    throw InputError("the rows of {} are not whole {} blocks; convert the model again with `ridge convert`",
                     printable(name), type_name);
  }
  return {stored, static_cast<uint32_t>(rows), static_cast<uint32_t>(columns), data.data(), owner, input_scales};
}

std::vector<float> Tensor::floats() const {
  const WeightType stored = computable_type(*this);
  if (blank) return std::vector(elements(), 1.0F);
  std::vector<float> values(round_up(elements(), info(stored).block_weights));
  decode_weights(stored, data.data(), values);
  values.resize(elements());
  for (size_t i = 0; input_scales && i < values.size(); ++i) values[i] /= (*input_scales)[i % input_scales->size()];
  return values;
}

Checkpoint Checkpoint::open(const std::filesystem::path& path) { return Checkpoint(read(path, Reading::Whole)); }

Checkpoint::Contents Checkpoint::read(const std::filesystem::path& path, Reading reading) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return read_safetensors_folder(path, reading);
  }
  const ModelFile file(path, reading);
  const std::optional<Container> container = file.container();
  if (!container) file.refuse_kind("a GGUF, HFQ or safetensors file");
  if (container == Container::Gguf) return read_gguf(file);
  if (container == Container::Hfq) return read_hfq(file);
  return read_safetensors_folder(path.has_parent_path() ? path.parent_path() : ".", reading);
}

Checkpoint::Checkpoint(Contents contents) : contents_(std::move(contents)) {
  std::ranges::sort(contents_.tensors, {}, &Tensor::name);
  const auto twin = std::ranges::adjacent_find(contents_.tensors, {}, &Tensor::name);
  if (twin != contents_.tensors.end()) {
    throw InputError("{} is damaged: tensor {} occurs twice; download it again", printable_path(path()),
                     printable(twin->name));
  }
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(contents_.tensors, name, std::less{}, &Tensor::name);
  return found != contents_.tensors.end() && found->name == name ? &*found : nullptr;
}

std::optional<std::string> Checkpoint::sidecar(std::string_view name) const {
  std::error_code ignored;
  if (const auto held = contents_.sidecars.find(name); held != contents_.sidecars.end()) return held->second;
  if (container() != Container::Safetensors || !std::filesystem::exists(path() / name, ignored)) return std::nullopt;
  const ModelFile file(path() / name);
  if (file.text().size() > kMaxSidecarBytes) file.refuse_damaged("it is larger than " + format_bytes(kMaxSidecarBytes));
  if (name.ends_with(".json") && name != "modules.json") file.expect_json_object();
  return std::string(file.text());
}

}  // namespace ridge
