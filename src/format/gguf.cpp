#include "format/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "format/header_reader.h"

namespace ridge {
namespace {

// Several times what any model needs, and little enough that a crafted header costs no more than about 100 MB.
constexpr uint64_t kMaxKeys = 1 << 14;
constexpr uint64_t kMaxTensors = 1 << 16;
constexpr uint64_t kMaxListItems = 1 << 22;  // in all lists together
constexpr uint64_t kMaxNameBytes = 512;
constexpr uint64_t kMaxTextBytes = 1 << 28;
constexpr uint64_t kMaxRank = 4;
constexpr int64_t kMaxAlignment = 1 << 30;

using ValueType = GgufValueType;

// Types that Ridge can name and measure but not compute with.
struct ForeignType {
  uint32_t id;
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
};

constexpr std::array<ForeignType, 9> kForeignTypes{{
    {9, "Q8_1", 32, 36},
    {15, "Q8_K", 256, 292},
    {24, "I8", 1, 1},
    {25, "I16", 1, 2},
    {26, "I32", 1, 4},
    {27, "I64", 1, 8},
    {28, "F64", 1, 8},
    {40, "NVFP4", 64, 36},
    {43, "F8_E4M3", 1, 1},
}};

// Reads one file of a set.
class Parser : HeaderReader {
 public:
  using HeaderReader::HeaderReader;

  Checkpoint::Contents parse() {
    if (file_.container() != Container::Gguf) file_.refuse_kind("a GGUF file");
    take(4);
    check_version(number<uint32_t>());
    const uint64_t tensor_count = at_most(kMaxTensors, number<uint64_t>(), "tensors");
    const uint64_t key_count = at_most(kMaxKeys, number<uint64_t>(), "keys");

    Checkpoint::Contents contents{.container = Container::Gguf, .path = file_.path(), .files = {file_.owner()}};
    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string_view key = text(kMaxNameBytes);
      const uint64_t start = position();
      if (!contents.metadata.add(std::string(key), value(number<ValueType>()))) {
        file_.refuse_damaged(format_text("the key {} occurs twice", printable(key)));
      }
      stored_keys_.push_back({key, file_.text().substr(start, position() - start)});
    }

    const int64_t alignment = contents.metadata.integer("general.alignment").value_or(32);
    if (alignment <= 0 || alignment > kMaxAlignment || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
      file_.refuse_damaged(format_text("its alignment of {} is not a small power of two", alignment));
    }
    std::vector<TensorEntry> entries;
    while (entries.size() < tensor_count) entries.push_back(tensor_entry(alignment));
    refuse_gaps(entries, alignment);
    file_.attach_data(std::move(entries), round_up(position(), alignment), contents.tensors);
    return contents;
  }

  const std::vector<StoredKey>& stored_keys() const { return stored_keys_; }

 private:
  uint64_t at_most(uint64_t limit, uint64_t count, std::string_view things) const {
    if (count > limit) file_.refuse_damaged(format_text("it claims {} {}, past the limit of {}", count, things, limit));
    return count;
  }

  std::string_view text(uint64_t limit) { return take(at_most(limit, number<uint64_t>(), "bytes in a string")); }

  void check_version(uint32_t version) const {
    if (version == 2 || version == 3) return;
    const std::string name = printable_path(file_.path());
    if (version == 2U << 24 || version == 3U << 24) {
      throw InputError("{} is a big-endian GGUF; use the ordinary, little-endian file", name);
    }
    throw InputError("{} is GGUF version {}, and Ridge reads 2 and 3; use another copy of the model", name, version);
  }

  int64_t integer(ValueType type) {
    switch (type) {
      case ValueType::U8:
      case ValueType::Flag:
        return number<uint8_t>();
      case ValueType::I8:
        return number<int8_t>();
      case ValueType::U16:
        return number<uint16_t>();
      case ValueType::I16:
        return number<int16_t>();
      case ValueType::U32:
        return number<uint32_t>();
      case ValueType::I32:
        return number<int32_t>();
      case ValueType::U64:
      case ValueType::I64:
        return number<int64_t>();
      default:
        file_.refuse_damaged(format_text("a value has the unexpected type {}", static_cast<uint32_t>(type)));
    }
  }

  static bool is_real(ValueType type) { return type == ValueType::F32 || type == ValueType::F64; }
  double real(ValueType type) { return type == ValueType::F32 ? number<float>() : number<double>(); }

  Metadata::Value value(ValueType type) {
    if (type == ValueType::Flag) return integer(type) != 0;
    if (type == ValueType::Text) return text(kMaxTextBytes);
    if (is_real(type)) return real(type);
    if (type != ValueType::List) return integer(type);

    const auto item = number<ValueType>();
    if (item == ValueType::Text) return list([&] { return text(kMaxTextBytes); });
    if (is_real(item)) return list([&] { return real(item); });
    return list([&] { return integer(item); });
  }

  template <class Read>
  Metadata::Value list(Read read_item) {
    const uint64_t count = at_most(kMaxListItems, number<uint64_t>(), "items in a list");
    list_items_ = at_most(kMaxListItems, list_items_ + count, "items in its lists");
    if (count > rest_.size()) file_.refuse_cut_header();
    std::vector<decltype(read_item())> items(count);
    std::ranges::generate(items, read_item);
    return items;
  }

  TensorEntry tensor_entry(uint64_t alignment) {
    Tensor tensor{.name = std::string(text(kMaxNameBytes))};
    tensor.shape.resize(at_most(kMaxRank, number<uint32_t>(), "dimensions in a tensor"));
    std::generate(tensor.shape.rbegin(), tensor.shape.rend(), [&] { return number<uint64_t>(); });
    const uint64_t bytes = assign_type(tensor, number<uint32_t>());
    const auto offset = number<uint64_t>();
    if (offset % alignment != 0) file_.refuse_damaged(format_text("tensor {} is not aligned", printable(tensor.name)));
    return {std::move(tensor), offset, bytes};
  }

  // A gap after a tensor shows that its data is larger than its stated type and shape.
  void refuse_gaps(std::vector<TensorEntry>& entries, uint64_t alignment) const {
    std::ranges::sort(entries, {}, &TensorEntry::offset);
    for (size_t i = 0; i + 1 < entries.size(); ++i) {
      const TensorEntry& entry = entries[i];
      if (entry.bytes == 0 || entries[i + 1].offset - entry.offset <= round_up(entry.bytes, alignment)) continue;
      file_.refuse_damaged(
          format_text("tensor {} has more data than its type and shape call for", printable(entry.tensor.name)));
    }
  }

  // Returns the tensor's size in bytes, or 0 for an unknown type.
  uint64_t assign_type(Tensor& tensor, uint32_t id) const {
    const uint64_t elements = file_.count_elements(tensor);
    const auto measure = [&](const auto& type) {
      tensor.type_name = type.name;
      if ((tensor.shape.empty() ? 1 : tensor.shape.back()) % type.block_weights != 0) {
        file_.refuse_damaged(format_text("the rows of {} are not whole {} blocks", printable(tensor.name), type.name));
      }
      return elements / type.block_weights * type.block_bytes;
    };
    for (const WeightTypeInfo& type : weight_types()) {
      if (!type.in_gguf() || static_cast<uint32_t>(type.type) != id) continue;
      tensor.type = type.type;
      return measure(type);
    }
    const auto* foreign = std::ranges::find(kForeignTypes, id, &ForeignType::id);
    if (foreign != kForeignTypes.end()) return measure(*foreign);
    tensor.type_name = format_text("type {}", id);
    return 0;
  }

  uint64_t list_items_ = 0;
  std::vector<StoredKey> stored_keys_;
};

Checkpoint::Contents read_part(const std::filesystem::path& folder, const SplitName& name, uint32_t number,
                               Reading reading) {
  const std::filesystem::path path = folder / name.part(number);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    throw InputError("part {} of {} is missing: {}; download it into the same folder", number, name.count,
                     printable_path(path));
  }
  Checkpoint::Contents part = Parser(ModelFile(path, reading)).parse();
  if (part.metadata.integer("split.no") != number - 1 || part.metadata.integer("split.count") != name.count) {
    throw InputError("{} is not part {} of {}, as its name says; download it again", printable_path(path), number,
                     name.count);
  }
  return part;
}

Checkpoint::Contents read_set(const std::filesystem::path& folder, const SplitName& name, Reading reading) {
  Checkpoint::Contents set = read_part(folder, name, 1, reading);
  for (uint32_t number = 2; number <= name.count && set.tensors.size() <= kMaxTensors; ++number) {
    std::ranges::move(read_part(folder, name, number, reading).tensors, std::back_inserter(set.tensors));
  }
  const int64_t expected = set.metadata.integer("split.tensors.count").value_or(set.tensors.size());
  if (std::cmp_not_equal(set.tensors.size(), expected) || set.tensors.size() > kMaxTensors) {
    throw InputError("the parts of {} hold {} tensors instead of {}; download them all again, from one source",
                     printable_path(set.path), set.tensors.size(), expected);
  }
  return set;
}

}  // namespace

Checkpoint::Contents read_gguf(const ModelFile& file) {
  Checkpoint::Contents contents = Parser(file).parse();
  const int64_t parts = contents.metadata.integer("split.count").value_or(1);
  if (parts <= 1) return contents;
  const std::optional<SplitName> name = SplitName::parse(file.path().filename().string());
  if (!name || name->count != parts) {
    throw InputError("{0} is one of {1} parts, but its name does not say which; name them like X-00001-of-{1:05}.gguf",
                     printable_path(file.path()), parts);
  }
  return read_set(file.path().parent_path(), *name, file.reading());
}

std::vector<StoredKey> stored_gguf_keys(const ModelFile& file) {
  Parser parser(file);
  parser.parse();
  return parser.stored_keys();
}

std::optional<SplitName> SplitName::parse(std::string_view name) {
  constexpr size_t kSuffixBytes = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < kSuffixBytes || !has_ending(name, ".gguf")) return std::nullopt;
  SplitName split{.stem = std::string(name.substr(0, name.size() - kSuffixBytes)),
                  .ending = std::string(name.substr(name.rfind('.')))};
  const char* suffix = name.data() + split.stem.size();
  std::from_chars(suffix + 1, suffix + 6, split.number);
  std::from_chars(suffix + 10, suffix + 15, split.count);
  if (split.number == 0 || split.number > split.count || split.part(split.number) != name) return std::nullopt;
  return split;
}

std::string SplitName::part(uint32_t part_number) const {
  return format_text("{}-{:05}-of-{:05}{}", stem, part_number, count, ending);
}

}  // namespace ridge
