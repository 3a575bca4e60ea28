#include "backend/vulkan/variants/library.h"

#include "backend/vulkan/runtime/shaders.h"
#include "backend/vulkan/runtime/shared_memory.h"
#include "base/cache_file.h"

namespace ridge::vulkan {
namespace {

// The build hashes this folder and the ops' host code.
constexpr const char* kHostDigest =
#include "host_digest.h"
    ;

}  // namespace

bool ShaderLibrary::fits_shared_memory(const gpu::Features& features, const gpu::PipelineKey& pipeline) const {
  return shared_bytes(shader_of(pipeline), specialisation_of(pipeline, features.subgroup)) <= features.shared_bytes;
}

bool ShaderLibrary::has_fenced_form(const gpu::PipelineKey& pipeline) const {
  return !shader_of(pipeline).fenced_code.empty();
}

const std::string& ShaderLibrary::digest() const {
  static const std::string all = fingerprint(shaders_fingerprint() + kHostDigest);
  return all;
}

}  // namespace ridge::vulkan
