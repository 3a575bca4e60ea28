#include "hip/code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "hip/calls.h"

namespace emulator::hip {
namespace {

constexpr unsigned kHsaAbi = 64;
constexpr unsigned kAbiOfVersion4 = 2;
constexpr unsigned kAbiOfVersion6 = 4;
constexpr unsigned kMetadataNote = 32;

// An image need not be aligned.
template <class T>
T item(const void* image, uint64_t offset, size_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(image) + offset + index * sizeof value, sizeof value);
  return value;
}

// A value of MessagePack. The items of a map are its keys and values in turn.
struct Value {
  uint64_t number = 0;
  std::string text;
  std::vector<Value> items;

  const Value& operator[](std::string_view key) const {
    static const auto* const missing = new Value;
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i].text == key) return items[i + 1];
    }
    return *missing;
  }
};

Value unpack(const uint8_t*& at) {
  const auto number = [&](unsigned bytes) {
    uint64_t value = 0;
    while (bytes-- > 0) value = value << 8 | *at++;
    return value;
  };
  const auto text = [&](uint64_t size) {
    at += size;
    return Value{.text = std::string(at - size, at)};
  };
  const auto list = [&](uint64_t count) {
    Value value;
    while (count-- > 0) value.items.push_back(unpack(at));
    return value;
  };
  const uint8_t tag = *at++;
  if (tag < 0x80) return {tag};
  if (tag < 0x90) return list(2 * (tag & 15));
  if (tag < 0xA0) return list(tag & 15);
  if (tag < 0xC0) return text(tag & 31);
  if (tag == 0xC2 || tag == 0xC3) return {tag & 1U};
  if (tag >= 0xCC && tag <= 0xCF) return {number(1 << (tag - 0xCC))};
  if (tag >= 0xD9 && tag <= 0xDB) return text(number(1 << (tag - 0xD9)));
  if (tag == 0xDC || tag == 0xDD) return list(number(2 << (tag - 0xDC)));
  require(tag == 0xDE || tag == 0xDF, hipErrorInvalidImage, "the metadata has the unknown tag " + hex(tag));
  return list(2 * number(2 << (tag - 0xDE)));
}

Value metadata_in(const void* image, const Elf64_Phdr& notes) {
  for (uint64_t offset = notes.p_offset; offset < notes.p_offset + notes.p_filesz;) {
    const auto note = item<Elf64_Nhdr>(image, offset);
    offset += sizeof note + (note.n_namesz + 3) / 4 * 4;
    const uint8_t* content = static_cast<const uint8_t*>(image) + offset;
    if (note.n_type == kMetadataNote) return unpack(content);
    offset += (note.n_descsz + 3) / 4 * 4;
  }
  return {};
}

std::map<std::string, uint64_t> symbols_of(const void* image, const Elf64_Ehdr& header) {
  std::map<std::string, uint64_t> symbols;
  for (unsigned i = 0; i < header.e_shnum; ++i) {
    const auto section = item<Elf64_Shdr>(image, header.e_shoff, i);
    require((section.sh_type != SHT_RELA && section.sh_type != SHT_REL) || section.sh_size == 0, hipErrorNotSupported,
            "relocations are not emulated");
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names =
        static_cast<const char*>(image) + item<Elf64_Shdr>(image, header.e_shoff, section.sh_link).sh_offset;
    for (size_t j = 1; j < section.sh_size / sizeof(Elf64_Sym); ++j) {
      const auto symbol = item<Elf64_Sym>(image, section.sh_offset, j);
      const std::string name = names + symbol.st_name;
      require(symbol.st_shndx != SHN_UNDEF, hipErrorSharedObjectSymbolNotFound, name + " is undefined");
      symbols[name] = symbol.st_value;
    }
  }
  return symbols;
}

void check_header(const Elf64_Ehdr& header, const std::string& chip) {
  const std::map<std::string, unsigned> machines{
      {"gfx1030", 0x36}, {"gfx1100", 0x41}, {"gfx1151", 0x4A}, {"gfx1201", 0x4E}};
  const unsigned version = header.e_ident[EI_ABIVERSION];
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN &&
              header.e_machine == EM_AMDGPU && header.e_ident[EI_OSABI] == kHsaAbi && version >= kAbiOfVersion4 &&
              version <= kAbiOfVersion6,
          hipErrorInvalidImage, "the image is no linked code object of version 4 to 6");
  require((header.e_flags & 0xFF) == machines.at(chip), hipErrorNoBinaryForGpu, "the code object is not for " + chip);
}

}  // namespace

CodeObject read_code_object(const void* image, const std::string& chip) {
  const auto header = item<Elf64_Ehdr>(image, 0);
  check_header(header, chip);
  CodeObject object;
  Value metadata;
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    const auto segment = item<Elf64_Phdr>(image, header.e_phoff, i);
    if (segment.p_type == PT_NOTE) metadata = metadata_in(image, segment);
    if (segment.p_type != PT_LOAD) continue;
    object.memory.resize(std::max<size_t>(object.memory.size(), segment.p_vaddr + segment.p_memsz));
    std::memcpy(&object.memory[segment.p_vaddr], static_cast<const char*>(image) + segment.p_offset, segment.p_filesz);
  }
  require(metadata["amdhsa.target"].text.ends_with(chip), hipErrorInvalidImage, "the metadata is not for " + chip);
  const std::map<std::string, uint64_t> symbols = symbols_of(image, header);
  for (const Value& kernel : metadata["amdhsa.kernels"].items) {
    const std::string& symbol = kernel[".symbol"].text;
    require(symbols.contains(symbol), hipErrorInvalidImage, symbol + " is not exported");
    KernelInfo& info =
        object.kernels.emplace_back(kernel[".name"].text, symbols.at(symbol), kernel[".max_flat_workgroup_size"].number,
                                    kernel[".vgpr_count"].number);
    for (const Value& argument : kernel[".args"].items)
      info.arguments.emplace_back(argument[".value_kind"].text, argument[".offset"].number, argument[".size"].number);
  }
  return object;
}

}  // namespace emulator::hip
