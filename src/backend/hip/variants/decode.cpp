// The kernels that multiply a few tokens, and those that route tokens to experts.

#include "backend/gpu/kernels/common/shader_type.h"
#include "backend/gpu/params/experts.h"
#include "backend/hip/kernels/project/decode_limits.h"
#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {
namespace {

namespace params = gpu::params;
using Form = std::optional<std::string>;

Form only_if(bool fits, const std::string& form) { return fits ? Form(form) : Form(); }

bool can_choose(const params::RoutingConstants& routing) {
  return routing.routed <= kMostRouted && routing.chosen <= kMostChosen;
}

Form lone_type_of(const params::BankConstants& bank) {
  if (bank.type_1 != params::kNoType || bank.columns % kUnitWeights != 0) return {};
#define NAMED(type) std::pair{WeightType::type, #type},
  for (const auto& [type, name] : {FOR_EACH_LONE_TYPE(NAMED)}) {
    if (bank.type_0 == gpu::shader_type(type)) return name;
  }
#undef NAMED
  return {};
}

template <bool kInt8>
Form matvec_form(const params::Matvec::Constants& constants, uint32_t threads) {
  const Form lone_type = kInt8 && constants.tokens == 1 ? lone_type_of(constants.bank) : Form();
  return only_if(threads <= most_matvec_slices(kInt8, constants.tokens) * kWaveLanes,
                 lone_type.value_or(std::to_string(constants.tokens)));
}

Form wide_form(const params::MatvecWide::Constants& constants, uint32_t threads) {
  return only_if(threads <= kMostWideSlices * kWaveLanes, std::to_string(constants.tokens));
}

Form expert_form(const params::ExpertMatvec::Constants& constants, uint32_t threads) {
  return only_if(threads <= kMostExpertSlices * kWaveLanes && can_choose(constants.routing), "1");
}

Form router_form(const params::Router::Constants& constants, uint32_t /*threads*/) {
  return only_if(can_choose(constants.routing),
                 std::to_string(constants.tokens) + "x" + std::to_string(constants.rows));
}

Form sort_form(const params::SortRoutes::Constants& constants, uint32_t /*threads*/) {
  return only_if(constants.experts <= kMostSortedExperts, "any");
}

// The same function, which exports if the host's buffers are bound.
KernelEntry exporting(KernelEntry router) {
  router.shader = "route_exporting";
  return router;
}

}  // namespace

std::vector<KernelEntry> decode_kernels() {
  const KernelEntry router = kernel<params::Router>("route", "route", router_form);
  return {
      kernel<params::Matvec>("matvec_int8", "matvec", matvec_form<true>),
      kernel<params::Matvec>("matvec_f32", "matvec", matvec_form<false>),
      kernel<params::MatvecWide>("matvec_wide", "matvec_wide", wide_form),
      kernel<params::ExpertMatvec>("expert_matvec_int8", "expert_matvec", expert_form),
      kernel<params::ExpertMatvec>("expert_matvec_f32", "expert_matvec", expert_form),
      router,
      exporting(router),
      kernel<params::SortRoutes>("sort_routes", "sorted_routes", sort_form),
      kernel<params::Combine>("combine", "sorted_routes"),
      kernel<params::AddHostSums>("add_host_sums", "sorted_routes"),
  };
}

}  // namespace ridge::hip
