#include "backend/hip/variants/library.h"

#include "backend/hip/runtime/modules.h"
#include "backend/hip/variants/kernel_table.h"
#include "base/cache_file.h"

namespace ridge::hip {
namespace {

// The build hashes this folder and the ops' host code.
constexpr const char* kHostDigest =
#include "host_digest.h"
    ;

}  // namespace

bool ModuleLibrary::fits_shared_memory(const gpu::Features& /*features*/, const gpu::PipelineKey& pipeline) const {
  return entry_of(pipeline).symbol(pipeline).has_value();
}

const std::string& ModuleLibrary::digest() const {
  static const std::string all = fingerprint(modules_fingerprint() + kHostDigest);
  return all;
}

}  // namespace ridge::hip
