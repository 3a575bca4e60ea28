#include "format/safetensors.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/file_name_rules.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "format/json.h"
#include "format/model_file.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

// Also true for a dangling link, which is then reported by its name.
bool present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void read_json(const fs::path& path, std::string_view prefix, Metadata& metadata) {
  const ModelFile file(path);
  file.expect_json_object();
  if (flatten_json(file.text(), prefix, metadata)) return;
  if (const std::optional<size_t> line = json_error_line(file.text())) {
    throw InputError("{} is damaged: its JSON has a syntax error at line {}; mend it, or download it again",
                     printable_path(path), *line);
  }
  file.refuse_damaged("its JSON is malformed or too large");
}

TensorEntry tensor_entry(const ModelFile& file, const Metadata& header, const std::string& name) {
  const std::vector<int64_t> shape = header.integers(name + ".shape");
  const std::vector<int64_t> range = header.integers(name + ".data_offsets");
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    file.refuse_damaged(format_text("tensor {} has no valid offsets", printable(name)));
  }
  TensorEntry entry{
      .tensor = {.name = name, .shape = {shape.begin(), shape.end()}},
      .offset = static_cast<uint64_t>(range[0]),
      .bytes = static_cast<uint64_t>(range[1] - range[0]),
  };
  entry.tensor.type_name = printable(*header.text(name + ".dtype"), 20);
  const uint64_t elements = file.count_elements(entry.tensor);
  for (const WeightType type : {WeightType::F32, WeightType::F16, WeightType::BF16}) {
    if (info(type).name != entry.tensor.type_name) continue;
    entry.tensor.type = type;
    if (entry.bytes != elements * info(type).block_bytes) {
      file.refuse_damaged(format_text("the size of tensor {} does not match its shape", printable(name)));
    }
  }
  return entry;
}

void read_tensors(const fs::path& path, Reading reading, std::vector<Tensor>& tensors) {
  const ModelFile file(path, reading);
  if (file.container() != Container::Safetensors) file.refuse_kind("a safetensors file");
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.text().data(), sizeof header_bytes);
  const uint64_t data_start = sizeof header_bytes + header_bytes;
  if (data_start > file.text().size()) file.refuse_cut_header();
  Metadata header;
  if (!flatten_json(file.text().substr(sizeof header_bytes, header_bytes), "", header)) {
    file.refuse_damaged("its header is malformed or too large");
  }

  constexpr std::string_view kTypeMember = ".dtype";
  std::vector<TensorEntry> entries;
  for (const auto& [key, value] : header.entries()) {
    if (!key.ends_with(kTypeMember) || key.starts_with("__metadata__.")) continue;
    entries.push_back(tensor_entry(file, header, key.substr(0, key.size() - kTypeMember.size())));
  }
  file.attach_data(std::move(entries), data_start, tensors);
}

std::vector<std::string> names_ending(const fs::path& folder, std::string_view ending) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (has_ending(name, ending)) names.push_back(std::move(name));
  }
  if (error) throw InputError("cannot list {}: {}; check its permissions", printable_path(folder), error.message());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> weight_files(const fs::path& folder) {
  if (present(folder / kWeightsName)) return {std::string(kWeightsName)};
  if (present(folder / kShardIndexName)) return shard_names(folder / kShardIndexName);

  const std::string name = printable_path(folder);
  if (present(folder / "adapter_config.json")) {
    throw InputError("{} holds a LoRA adapter, not a model; merge it into its base model first", name);
  }
  std::vector<std::string> files = names_ending(folder, ".safetensors");
  if (files.size() == 1 && files[0].find("-of-") == std::string::npos) return files;
  if (!files.empty()) throw InputError("{} has no {}; download it into that folder", name, kShardIndexName);
  if (files = names_ending(folder, ".gguf"); !files.empty()) {
    throw InputError("{} is a folder of GGUF files; give one of them, such as {}", name,
                     printable_path(folder / files[0]));
  }
  if (!names_ending(folder, ".bin").empty() || !names_ending(folder, ".pth").empty()) {
    throw InputError("{} holds PyTorch pickles, which Ridge does not read; use the model's GGUF or safetensors form",
                     name);
  }
  throw InputError("{} holds no weights; give a GGUF file, or a folder with {} and {}", name, kConfigName,
                   kWeightsName);
}

}  // namespace

Checkpoint::Contents read_safetensors_folder(const fs::path& folder, Reading reading) {
  Checkpoint::Contents contents{.container = Container::Safetensors, .path = folder};
  const auto require = [&](std::string_view name) {
    if (present(folder / name)) return folder / name;
    throw InputError("{} has no {}; download it into that folder", printable_path(folder), printable(name));
  };
  for (const std::string& name : weight_files(folder)) read_tensors(require(name), reading, contents.tensors);
  read_json(require(kConfigName), "", contents.metadata);
  if (const fs::path path = folder / "generation_config.json"; present(path)) {
    read_json(path, "generation.", contents.metadata);
  }
  return contents;
}

std::vector<std::string> shard_names(const fs::path& index) {
  Metadata members;
  read_json(index, "", members);
  std::set<std::string_view> names;
  for (const auto& [key, value] : members.entries()) {
    if (key.starts_with("weight_map.")) names.insert(*members.text(key));
  }
  if (names.empty()) ModelFile(index).refuse_damaged("it names no files");
  for (const std::string_view name : names) {
    const bool is_path = name.find_first_of(std::string_view("/\\\0", 3)) != std::string_view::npos;
    if (!name.ends_with(".safetensors") || is_path || !system_allows_name(name)) {
      ModelFile(index).refuse_damaged(format_text("\"{}\" is not a safetensors file of its folder", printable(name)));
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace ridge
