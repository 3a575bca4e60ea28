// Verifies downloaded files.

#pragma once

#include <memory>
#include <string_view>

#include "hub/repository.h"

struct evp_md_ctx_st;

namespace ridge::hub {

// Hashes a file's bytes in the way that its listing did.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file);

  void add(std::string_view bytes);
  bool matches() &&;

 private:
  std::string expected_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ridge::hub
