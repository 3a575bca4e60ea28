#include "lab/npy.h"

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/setting.h"

namespace ridge {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kLongestHeader = 1 << 16;

std::string last_error() { return std::generic_category().message(errno); }

// The Python dictionary that describes the array, less its spaces; empty if the file is not an .npy.
std::string read_header(std::istream& file) {
  std::array<char, kMagic.size() + 2> start{};
  file.read(start.data(), start.size());
  if (std::string_view(start.data(), kMagic.size()) != kMagic) return {};
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), start[kMagic.size()] == 1 ? 2 : 4);
  if (length > kLongestHeader) return {};
  std::string header(length, ' ');
  if (!file.read(header.data(), length)) return {};
  std::erase_if(header, [](char c) { return c <= ' '; });
  return header;
}

std::string_view shape_in(std::string_view header) {
  const std::string_view shape = header.substr(std::min(header.find('('), header.size()));
  return shape.substr(0, shape.find(')') + 1);
}

}  // namespace

NpyReader::NpyReader(const std::filesystem::path& path, uint64_t rows, uint64_t columns)
    : path_(path), file_(path, std::ios::binary) {
  const std::string name = path.string();
  if (!file_) throw InputError("cannot open {}: {}; check the path", name, last_error());
  const std::string header = read_header(file_);
  if (header.empty())
    throw InputError("{} is not an .npy file; write one with {} or numpy.save", name, Setting::LogitsFile);
  if (header.find("'descr':'<f4'") == std::string::npos || header.find("'fortran_order':False") == std::string::npos) {
    throw InputError("{} does not hold float32 in row order; save numpy.ascontiguousarray(logits, 'float32')", name);
  }
  const std::string shape = format_text("({},{})", rows, columns);
  if (shape_in(header) != shape) {
    throw InputError("{} has the shape {} but these tokens and this model give {}; use the same tokens for both", name,
                     shape_in(header), shape);
  }
  std::error_code not_regular;
  const uint64_t size = std::filesystem::file_size(path, not_regular);
  const uint64_t whole = static_cast<uint64_t>(file_.tellg()) + rows * columns * sizeof(float);
  if (!not_regular && size < whole) throw InputError("{} lacks its last {} bytes; write it again", name, whole - size);
}

void NpyReader::read(std::span<float> values) {
  if (!file_.read(reinterpret_cast<char*>(values.data()), values.size_bytes())) {
    throw InputError("{} is cut short; write it again", path_.string());
  }
}

NpyWriter::NpyWriter(const std::filesystem::path& path, uint64_t rows, uint64_t columns) : path_(path) {
  std::error_code unknown;
  const std::filesystem::file_status status = std::filesystem::status(path, unknown);
  if (is_regular_file(status)) {
    std::ifstream old(path, std::ios::binary);
    if (file_size(path) > 0 && read_header(old).empty()) {
      throw InputError("{} exists and is not an .npy file; remove it or choose another path", path.string());
    }
    path_ = canonical(path);  // a link stays a link
  }
  if (is_regular_file(status) || !exists(status)) partial_ = path_.string() + ".partial";
  file_.open(partial_.empty() ? path_ : partial_, std::ios::binary);
  check();

  constexpr size_t kPreamble = kMagic.size() + 4;
  std::string header = format_text("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  header.resize(round_up(kPreamble + header.size() + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  file_ << kMagic << '\1' << '\0' << static_cast<char>(header.size()) << '\0' << header;
}

NpyWriter::~NpyWriter() {
  std::error_code already_renamed;
  if (!partial_.empty()) std::filesystem::remove(partial_, already_renamed);
}

void NpyWriter::write(std::span<const float> values) {
  file_.write(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  check();
}

void NpyWriter::finish() {
  file_.close();
  check();
  if (!partial_.empty()) std::filesystem::rename(partial_, path_);
}

void NpyWriter::check() const {
  if (!file_) throw InputError("cannot write {}: {}; choose another path", path_.string(), last_error());
}

}  // namespace ridge
