#include "backend/gpu/instruments.h"

#include <map>
#include <set>

#include "backend/gpu/lowered_plan.h"
#include "backend/gpu/shared_load.h"
#include "base/error.h"

namespace ridge::gpu {
namespace {

std::string shape_text(MatrixShape shape) {
  return shape ? format_text("{0}x{0}x{1}", shape.size, shape.depth) : "none";
}

std::string layout_text(const std::optional<MatrixLayout>& layout) {
  if (!layout) return "unknown";
  std::string text;
  for (const uint32_t word : words_of(layout->constants())) text += format_text(" {:x}", word);
  return text.substr(1);
}

struct Lowered : LoweredPlan {
  Lowered(const Features& features, const Plan& plan, const LoadOptions& options)
      : LoweredPlan(features, plan, options) {
    spend_spare_memory(UINT64_MAX);
  }
};

bool is_forced(const CompileRequest& request, const Dispatch& dispatch) {
  const auto forced = request.options.forced_variants.find(op_name(request.plan->ops[dispatch.op]));
  return forced != request.options.forced_variants.end() && forced->second == dispatch.variant;
}

}  // namespace

DeviceDetails GpuInstruments::details() const {
  DeviceDetails details = executor_.device().details();
  details.features = {
      {"subgroup", std::to_string(features().subgroup)},
      {"wide subgroup", features().wide_subgroup == 0 ? "none" : std::to_string(features().wide_subgroup)},
      {"shared memory", format_bytes(features().shared_bytes)},
      {"largest buffer", format_bytes(features().buffer_bytes)},
      {"f16 matrices", shape_text(features().f16_matrix)},
      {"matrix layout", layout_text(features().layouts.f16)},
      {"int8 matrices", shape_text(features().int8_matrix)}};
  return details;
}

uint64_t GpuInstruments::memory_wanted(const Plan& plan, const LoadOptions& options) const {
  LoadOptions unlimited = options;
  unlimited.memory_limit = UINT64_MAX;
  return Lowered(features(), plan, unlimited).context().resources.need().total();
}

double GpuInstruments::offloaded_share(const Plan& plan, const LoadOptions& options) const {
  const Lowered lowered(features(), plan, options);
  const std::vector<ExpertLayer>& layers = lowered.context().experts.layers();
  double share = 0;
  for (const ExpertLayer& layer : layers) share += (1 - 1.0 * layer.slots / layer.op->routed()) / layers.size();
  return share;
}

std::vector<std::string> GpuInstruments::compile(std::span<const CompileRequest> requests, const Progress& progress) {
  std::vector<Dispatches> needs;
  std::vector<PipelineKey> keys;
  for (const CompileRequest& request : requests) {
    const Lowered lowered(features(), *request.plan, request.options);
    Dispatches& all = needs.emplace_back(lowered.preparation());
    for (const Batch& batch : request.batches) {
      for (Dispatch& dispatch : lowered.step(shape_of(batch))) all.push_back(std::move(dispatch));
    }
    for (const Dispatch& dispatch : all) keys.push_back(dispatch.pipeline);
  }

  bool wanted = true;
  pipelines().prepare_ahead(keys, [&](double fraction) { return wanted = progress(fraction); });
  std::vector<std::string> errors(requests.size());
  for (size_t i = 0; wanted && i < errors.size(); ++i) {
    try {
      pipelines().prepare(needs[i]);
    } catch (const Error& error) {
      errors[i] = error.what();
    }
  }
  return errors;
}

VariantNames GpuInstruments::variants_used(const CompileRequest& request) const {
  const Lowered lowered(features(), *request.plan, request.options);
  VariantNames names;
  for (const Batch& batch : request.batches) {
    for (const Dispatch& dispatch : lowered.step(shape_of(batch)))
      names.emplace(op_name(request.plan->ops[dispatch.op]), dispatch.variant);
  }
  return names;
}

std::vector<CompiledKernel> GpuInstruments::audit(std::span<const CompileRequest> requests, const Progress& progress) {
  struct Use {
    size_t key;
    uint32_t op;
    uint32_t rows;
    std::string variant;
  };
  std::vector<Use> uses;
  std::vector<PipelineKey> keys;
  std::map<PipelineKey, size_t> places;
  std::set<std::pair<size_t, std::string>> listed;
  for (const CompileRequest& request : requests) {
    const Lowered lowered(features(), *request.plan, request.options);
    for (const Batch& batch : request.batches) {
      const BatchShape shape = shape_of(batch);
      for (const Dispatch& dispatch : lowered.step(shape)) {
        if (!is_forced(request, dispatch)) continue;
        const auto [place, is_new] = places.try_emplace(dispatch.pipeline, keys.size());
        if (is_new) keys.push_back(dispatch.pipeline);
        const Use use{place->second, dispatch.op, shape.rows, std::string(dispatch.variant)};
        if (listed.emplace(use.key, use.variant).second) uses.push_back(use);
      }
    }
  }

  const std::vector<CompiledKernel> compiled = pipelines().describe(keys, progress);
  std::vector<CompiledKernel> kernels;
  for (const Use& use : uses) {
    CompiledKernel& kernel = kernels.emplace_back(compiled[use.key]);
    kernel.op = use.op;
    kernel.rows = use.rows;
    kernel.variant = use.variant;
  }
  return kernels;
}

std::vector<std::unique_ptr<Program>> GpuInstruments::load_candidates(const Plan& plan,
                                                                      std::span<const LoadOptions> options) {
  return load_programs(executor_, plan, options);
}

}  // namespace ridge::gpu
