#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/cpu_experts.h"
#include "backend/reference/reference_backend.h"
#include "backend/vulkan/vulkan_backend.h"
#include "base/operating_system.h"

namespace ridge::test {

struct BackendCase {
  std::string name;
  std::function<std::unique_ptr<Backend>()> make;
};

inline std::ostream& operator<<(std::ostream& stream, const BackendCase& backend) { return stream << backend.name; }

// It comes with the toolchain's software driver, but Wine offers no layers.
inline bool has_validation_layer() {
  return !is_windows() && list_vulkan_devices().at(0).kind == DeviceKind::SoftwareGpu;
}

// Anything that the validation layer reports fails the test.
inline VulkanOptions validated(VulkanOptions options) {
  if (has_validation_layer()) options.on_validation = [](std::string_view message) { ADD_FAILURE() << message; };
  return options;
}

inline std::unique_ptr<Backend> make_validated_vulkan(bool emulate_gpu_matrices = false) {
  const VulkanOptions options{.emulate_gpu_matrices = emulate_gpu_matrices, .settings = {{"copy_queue", "separate"}}};
  return make_vulkan_backend(0, validated(options), {.make_host_experts = [] { return make_cpu_experts(2); }});
}

inline std::vector<BackendCase> all_backends() {
  return {{"reference", make_reference_backend},
          {"cpu", [] { return make_cpu_backend(2); }},
          {"vulkan", [] { return make_validated_vulkan(); }}};
}

// Derive a suite from this, then: INSTANTIATE_TEST_SUITE_P(, Suite, ValuesIn(all_backends()), PrintToStringParamName())
class BackendTest : public testing::TestWithParam<BackendCase> {
 protected:
  std::unique_ptr<Backend> backend_ = GetParam().make();
};

}  // namespace ridge::test
