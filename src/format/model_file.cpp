#include "format/model_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "base/zero_pages.h"
#include "format/hfq.h"

namespace ridge {
namespace {

using namespace std::string_view_literals;

// Sizes and offsets below this can be added and scaled without wrapping.
constexpr uint64_t kMaxSize = uint64_t{1} << 48;

struct Impostor {
  std::string_view start;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view kOtherForm = "use the model's GGUF or safetensors form";
constexpr std::array<Impostor, 15> kImpostors{{
    {"<", "a web page", "download the file itself, from its /resolve/ address, or give the model as owner/repo"},
    {"PK\3\4", "a zip archive or a PyTorch checkpoint", kOtherForm},
    {"\x80\2", "a PyTorch pickle", kOtherForm},
    {"\x80\3", "a PyTorch pickle", kOtherForm},
    {"\x80\4", "a PyTorch pickle", kOtherForm},
    {"\x80\5", "a PyTorch pickle", kOtherForm},
    {"lmgg", "a GGML file, from before GGUF", kOtherForm},
    {"fmgg", "a GGML file, from before GGUF", kOtherForm},
    {"tjgg", "a GGML file, from before GGUF", kOtherForm},
    {"\x1f\x8b", "a gzip archive", "unpack it first"},
    {"\x28\xb5\x2f\xfd", "a zstd archive", "unpack it first"},
    {"\xff\xfe", "UTF-16 text", "save it as UTF-8"},
    {"\xfe\xff", "UTF-16 text", "save it as UTF-8"},
    {"{", "JSON text", "give the model's folder or its GGUF file"},
    {"\0\0\0\0\0\0\0\0"sv, "an unfinished download, since it starts with zeros", "download it again"},
}};

// The start of a file, after any byte order mark and white space.
std::string_view first_words(std::string_view text) {
  text = unicode::without_byte_order_mark(text).substr(0, 1024);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

// The size of the file that a Git LFS pointer stands for.
std::optional<uint64_t> lfs_pointer_size(std::string_view head) {
  if (!head.starts_with("version https://git-lfs")) return std::nullopt;
  constexpr std::string_view kField = "\nsize ";
  uint64_t size = 0;
  if (const size_t at = head.find(kField); at != std::string_view::npos) {
    std::from_chars(head.data() + at + kField.size(), head.data() + head.size(), size);
  }
  return size;
}

}  // namespace

ModelFile::ModelFile(std::filesystem::path path, Reading reading)
    : path_(std::move(path)), reading_(reading), mapping_(std::make_shared<MappedFile>(path_)) {}

std::optional<Container> ModelFile::container() const {
  if (text().starts_with("GGUF")) return Container::Gguf;
  if (text().starts_with(kHfqMagic)) return Container::Hfq;
  // A 64-bit length, then JSON.
  if (text().size() > 8 && text().substr(4, 5) == "\0\0\0\0{"sv) return Container::Safetensors;
  return std::nullopt;
}

void ModelFile::expect_json_object() const {
  if (!first_words(text()).starts_with('{')) refuse_kind("a JSON object");
}

uint64_t ModelFile::count_elements(const Tensor& tensor) const {
  uint64_t elements = 1;
  for (const uint64_t extent : tensor.shape) {
    if (extent == 0 || extent > UINT32_MAX || extent > kMaxSize / elements) {
      refuse_damaged(format_text("tensor {} has an impossible dimension of {}", printable(tensor.name), extent));
    }
    elements *= extent;
  }
  return elements;
}

void ModelFile::attach_data(std::vector<TensorEntry> entries, uint64_t data_start, std::vector<Tensor>& tensors) const {
  std::ranges::sort(entries, {}, &TensorEntry::offset);
  uint64_t end = 0;
  for (const TensorEntry& entry : entries) {
    if (entry.offset < end || entry.offset > kMaxSize || entry.bytes > kMaxSize) {
      refuse_damaged(format_text("tensor {} overlaps another or lies out of reach", printable(entry.tensor.name)));
    }
    end = entry.offset + entry.bytes;
  }
  if (reading_ == Reading::Headers) {
    const std::shared_ptr<const std::byte> zeros = zero_pages(end);
    for (TensorEntry& entry : entries) {
      entry.tensor.data = {zeros.get() + entry.offset, entry.bytes};
      entry.tensor.owner = zeros;
      entry.tensor.blank = true;
      tensors.push_back(std::move(entry.tensor));
    }
    return;
  }
  if (!entries.empty() && data_start + end > text().size()) {
    throw InputError("{} is cut short: {} of its {} bytes are missing; download it again", printable_path(path_),
                     data_start + end - text().size(), data_start + end);
  }
  for (TensorEntry& entry : entries) {
    entry.tensor.data = mapping_->bytes().subspan(data_start + entry.offset, entry.bytes);
    entry.tensor.owner = mapping_;
    tensors.push_back(std::move(entry.tensor));
  }
}

void ModelFile::refuse_kind(std::string_view expected) const {
  const std::string name = printable_path(path_);
  if (text().empty()) throw InputError("{} is empty; download it again", name);
  if ("GGUF"sv.starts_with(text()) || kHfqMagic.starts_with(text())) refuse_cut_header();

  const std::string_view head = first_words(text());
  if (const std::optional<uint64_t> size = lfs_pointer_size(head)) {
    throw InputError("{} is a Git LFS pointer, and the {} bytes it stands for are missing; run git lfs pull there",
                     name, *size);
  }
  for (const auto& [start, what, remedy] : kImpostors) {
    if (head.starts_with(start)) throw InputError("{} looks like {}, not {}; {}", name, what, expected, remedy);
  }
  throw InputError("{} is not {}: it starts with \"{}\"; check the path, or download it again", name, expected,
                   printable(text(), 24));
}

void ModelFile::refuse_damaged(std::string_view detail) const {
  throw InputError("{} is damaged: {}; download it again", printable_path(path_), detail);
}

void ModelFile::refuse_cut_header() const {
  throw CutHeaderError("{} is cut short: it ends inside its header, after {} bytes; download it again",
                       printable_path(path_), text().size());
}

}  // namespace ridge
