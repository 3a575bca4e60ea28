#include "hub/checksum.h"

#include <utility>

#include "base/mapped_file.h"
#include "base/text_format.h"

namespace ridge::hub {
namespace {

bool is_git_object(const RemoteFile& file) { return file.hash.size() == 40; }

}  // namespace

Checksum::Checksum(const RemoteFile& file)
    : expected_(file.hash), hash_(is_git_object(file) ? SecureHash::Kind::Sha1 : SecureHash::Kind::Sha256) {
  if (is_git_object(file)) add(format_text("blob {}", file.size) + '\0');
}

void Checksum::add(std::string_view bytes) { hash_.add(bytes); }

bool Checksum::matches() && {
  std::string digits;
  for (const char byte : std::move(hash_).finish()) digits += format_text("{:02x}", static_cast<uint8_t>(byte));
  return digits == expected_;
}

bool has_checksum(const std::filesystem::path& path, const RemoteFile& file) {
  Checksum checksum(file);
  checksum.add(MappedFile(path).text());
  return std::move(checksum).matches();
}

}  // namespace ridge::hub
