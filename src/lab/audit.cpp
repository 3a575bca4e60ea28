#include "lab/audit.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/setting.h"
#include "graph/kv_modes.h"
#include "runtime/devices.h"

namespace ridge {
namespace {

constexpr uint32_t kDepth = 4096;

void count(std::string_view mnemonic, InstructionCounts& counts) {
  ++counts.all;
  if (mnemonic.starts_with("v_wmma")) {
    ++counts.matrix;
  } else if (mnemonic.starts_with("v_dot4")) {
    ++counts.dot;
  } else if (mnemonic.starts_with("v_")) {
    ++counts.vector;
  } else if (mnemonic.starts_with("ds_")) {
    ++counts.shared;
  } else if (mnemonic.starts_with("buffer_") || mnemonic.starts_with("global_") || mnemonic.starts_with("scratch_")) {
    ++counts.memory;
  }
}

InstructionCounts count_all(std::span<const std::string_view> mnemonics) {
  InstructionCounts counts;
  for (const std::string_view mnemonic : mnemonics) count(mnemonic, counts);
  return counts;
}

std::string_view take_until(std::string_view& text, std::string_view separators) {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  const std::string_view taken = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(taken.size());
  return taken;
}

// The sum of those of the names that the driver reports.
std::optional<double> statistic(const CompiledKernel& kernel, std::initializer_list<std::string_view> names) {
  std::optional<double> sum;
  for (const auto& [name, value] : kernel.statistics) {
    if (std::ranges::find(names, name) != names.end()) sum = sum.value_or(0) + value;
  }
  return sum;
}

AuditRow interpret(const Op& op, CompiledKernel kernel) {
  AuditRow row{.op = std::string(op_name(op)),
               .shape = op_shape(op),
               .registers = statistic(kernel, {"VGPRs", "Register Count"}),
               .spills = statistic(kernel, {"Spilled VGPRs", "Spilled SGPRs", "Spill Count"}),
               .shared_bytes = statistic(kernel, {"LDS size", "Shared Memory Size"}),
               .occupancy = statistic(kernel, {"Subgroups per SIMD"}),
               .instructions = statistic(kernel, {"Instructions", "Instruction Count"})};
  if (kernel.assembly.find("s_endpgm") != std::string::npos) row.code = count_instructions(kernel.assembly);
  row.compiled = std::move(kernel);
  return row;
}

Norm norm(uint32_t width) { return {std::vector<float>(width, 1), 1e-6F}; }

// In the shapes of Qwen3.8-Flash-Next.
void add_sparse_ops(PlanBuilder& builder, Attention attention) {
  const Slice streams = builder.input(10240);
  const Slice branch = builder.input(2560);
  builder.append(Spread{streams, 4, branch, builder.input(4), norm(10240), builder.input(10240)});
  builder.append(Blend{streams, streams, branch, builder.input(2560)});
  const Norm wide = norm(10240);
  builder.append(NgramMix{streams, branch, wide, wide, wide, 4, 3, std::vector<float>(40960), streams});
  attention.heads = 24;
  attention.kv_heads = 2;
  attention.kv_mode = KvMode::Q8;
  builder.attend_sparsely(
      {std::move(attention), builder.input(512), builder.input(128), norm(128), norm(128), 512, 1024});
}

// In the shapes of Qwen3.8-27B's DFlash2 drafter.
void add_block_ops(PlanBuilder& builder) {
  const Slice stream = builder.input(5120);
  builder.attend({.query = builder.input(32 * 128),
                  .key = builder.input(8 * 128),
                  .value = builder.input(8 * 128),
                  .heads = 32,
                  .kv_heads = 8,
                  .head_size = 128,
                  .query_norm = norm(128),
                  .key_norm = norm(128),
                  .rope = {std::vector<float>(64)},
                  .window = 2048,
                  .causal = false});
  builder.append(Tap{stream, builder.input(5120)});
  builder.append(BlockConvolution{stream, norm(5120), builder.input(640), std::vector<float>(10240), 16, false,
                                  builder.input(5120)});
  builder.append(
      ChainLink{.logits = builder.input(32000), .bias = builder.input(32000), .output = builder.input(32000)});
}

// In the shapes of BERT's base size, with RoPE as well.
void add_encoder_ops(PlanBuilder& builder) {
  constexpr uint32_t kWidth = 768;
  const auto rows = [](size_t count) { return std::vector<float>(count * kWidth); };
  const Slice stream = builder.input(kWidth);
  builder.append(AddPositions{rows(512), rows(2), 102, stream});
  const Slice attended = builder.attend_fully(
      {builder.input(kWidth), builder.input(kWidth), builder.input(kWidth), 12, 64, {std::vector<float>(32)}});
  builder.append(LayerNorm{stream, attended, norm(kWidth), rows(1), stream});
  builder.append(Activate{Activation::Gelu, builder.input(4 * kWidth)});
}

VariantNames wanted_variants(const Backend& backend, const Plan& plan, const AuditSettings& settings) {
  VariantNames wanted;
  for (const Op& op : plan.ops) {
    for (const VariantInfo& variant : backend.variants(op)) wanted.emplace(op_name(op), variant.name);
  }
  if (settings.only.empty()) return wanted;
  for (const auto& only : settings.only) {
    if (wanted.contains(only)) continue;
    throw InputError("{} has no variant {}={}; run `ridge audit` without {} for the names", backend.device().name,
                     only.first, only.second, Setting::Kernel);
  }
  return {settings.only.begin(), settings.only.end()};
}

CompileRequest request_for(const Plan& plan, std::span<const uint32_t> batch_sizes) {
  const uint32_t smallest = std::min(std::ranges::min(batch_sizes), kMaxVerifiedRows);
  const uint32_t largest = std::ranges::max(batch_sizes);
  CompileRequest request{.plan = &plan,
                         .options = {.capacity = {.rows = largest,
                                                  .outputs = smallest,
                                                  .context = kDepth + largest,
                                                  .pages = ceil_div(kDepth + largest, kPageTokens),
                                                  .verified_rows = smallest},
                                     .offload = {.cpu_layers = 0}}};
  const auto add = [&](uint32_t rows, Pass pass) {
    request.batches.push_back({.tokens = std::vector<uint32_t>(rows),
                               .spans = {{.rows = rows, .position = kDepth}},
                               .outputs = {Output{}},
                               .pass = pass});
  };
  for (const uint32_t rows : batch_sizes) add(rows, Pass::Read);
  for (const Pass pass : {Pass::Verify, Pass::Keep, Pass::FirstDraft}) add(smallest, pass);
  request.batches.back().outputs[0].drafting.count = 1;
  return request;
}

// The default depends on the batch size, the precision and, for a projection, the height of its matrices.
VariantNames default_variants(const Instruments& instruments, const Plan& plan) {
  constexpr std::array kBatchSizes{1U, 2U, 4U, 8U, 16U, 32U, 64U, 128U, 384U, 2048U};
  PlanBuilder builder;
  for (const Op& op : plan.ops) {
    const auto* project = std::get_if<Project>(&op);
    if (project == nullptr) continue;
    Matrix weight = project->parts[0].weight;
    for (weight.rows = 1024; weight.rows <= 8192; weight.rows *= 2)
      builder.project(builder.input(weight.columns), {}, {{.weight = weight}});
  }
  const Plan shorter_projections = std::move(builder).finish();
  VariantNames names;
  for (const Plan* each : {&plan, &shorter_projections}) {
    CompileRequest request = request_for(*each, kBatchSizes);
    for (const Precision precision : {Precision::Fast, Precision::Exact, Precision::Int4}) {
      request.options.precision = precision;
      names.merge(instruments.variants_used(request));
    }
  }
  return names;
}

}  // namespace

CodeCounts count_instructions(std::string_view assembly) {
  std::vector<std::string_view> mnemonics;
  std::map<std::string_view, size_t> labels;
  InstructionCounts best;
  const auto rank = [](const InstructionCounts& loop) {
    return std::tuple(loop.matrix, loop.matrix == 0 ? loop.dot : 0, loop.matrix + loop.dot == 0 ? loop.vector : 0,
                      -int64_t{loop.all});
  };
  while (!assembly.empty()) {
    std::string_view line = take_until(assembly, "\n");
    const std::string_view first = take_until(line, " \t");
    if (first.ends_with(':')) labels[first.substr(0, first.size() - 1)] = mnemonics.size();
    if (first.find('_') == std::string_view::npos) continue;
    mnemonics.push_back(first);
    // A branch to a label that has already passed closes a loop.
    const auto start = labels.find(take_until(line, " \t"));
    if (first.find("branch") == std::string_view::npos || start == labels.end()) continue;
    const InstructionCounts loop = count_all(std::span(mnemonics).subspan(start->second));
    if (rank(loop) > rank(best)) best = loop;
  }
  return {count_all(mnemonics), best};
}

Plan audit_plan(WeightType type) {
  PlanBuilder builder;
  const Slice stream = builder.embed({type, 248320, 4096});
  builder.gate(stream, norm(4096), {type, 12288, 4096}, {type, 12288, 4096});
  const Attention attention{.query = builder.input(16 * 512),
                            .key = builder.input(4 * 256),
                            .value = builder.input(4 * 256),
                            .heads = 16,
                            .kv_heads = 4,
                            .head_size = 256,
                            .gated = true,
                            .query_norm = norm(256),
                            .key_norm = norm(256),
                            .rope = {std::vector<float>(32)}};
  builder.attend(attention);
  builder.delta_net({.mixed = builder.input(8192),
                     .gate = builder.input(4096),
                     .alpha = builder.input(32),
                     .beta = builder.input(32),
                     .key_heads = 16,
                     .value_heads = 32,
                     .key_size = 128,
                     .value_size = 128,
                     .taps = 4,
                     .convolution = std::vector<float>(size_t{8192} * 4),
                     .decay_rate = std::vector<float>(32),
                     .decay_bias = std::vector<float>(32),
                     .norm = norm(128)});
  add_sparse_ops(builder, attention);
  add_block_ops(builder);
  add_encoder_ops(builder);
  builder.add_mixture({.input = builder.input(2048),
                       .norm = norm(2048),
                       .router = {WeightType::F32, 257, 2048},
                       .experts = std::vector<Expert>(257, {{type, 512, 2048}, {type, 512, 2048}, {type, 2048, 512}}),
                       .chosen = 8,
                       .shared = 1,
                       .output = builder.input(2048)});
  const Norm wide = norm(4096);
  builder.begin_draft();
  const Slice drafted =
      builder.join({type, 248320, 4096}, {{}, stream, {}, wide, wide, wide, wide}, {type, 4096, 8192});
  builder.attend(attention);
  builder.end_draft(builder.score({builder.gather(drafted), wide, {type, 248320, 4096}, std::vector<uint32_t>(32768)},
                                  {type, 32768, 4096}));
  builder.mean(stream);
  builder.pick(builder.gather(builder.input(248320)));
  const Plan plan = std::move(builder).finish();
  // One projection stands for all, since they have the most variants to compile.
  return plan.subset([&](uint32_t op) {
    const auto* project = std::get_if<Project>(&plan.ops[op]);
    return project == nullptr || project->epilogue != Epilogue::Store;
  });
}

std::vector<AuditRow> audit(Backend& backend, const Plan& plan, const AuditSettings& settings,
                            const Instruments::Progress& progress) {
  Instruments* instruments = backend.instruments();
  if (instruments == nullptr)
    throw InputError("the CPU's kernels have no driver to compile them; use {} vulkan", Setting::Device);

  std::vector<CompileRequest> requests;
  for (const auto& [op, variant] : wanted_variants(backend, plan, settings)) {
    // Kernels may differ with and without memory to spare.
    for (const uint64_t limit : {uint64_t{0}, UINT64_MAX}) {
      LoadOptions& options = requests.emplace_back(request_for(plan, settings.widths)).options;
      options.forced_variants = {{op, variant}};
      options.memory_limit = limit;
      options.offload.cpu_layers = limit == 0 ? 1 : 0;
    }
  }

  const VariantNames defaults = default_variants(*instruments, plan);
  std::vector<AuditRow> rows;
  for (CompiledKernel& kernel : instruments->audit(requests, progress)) {
    const Op& op = plan.ops[kernel.op];
    AuditRow& row = rows.emplace_back(interpret(op, std::move(kernel)));
    row.is_default = defaults.contains({row.op, row.compiled.variant});
  }
  return rows;
}

DeviceAudit audit_device(const LoadSettings& load, Plan plan, const std::vector<uint32_t>& batch_sizes,
                         const MessageSink& note, const Instruments::Progress& progress) {
  plan = with_kv_mode(std::move(plan), load.kv_mode.value_or(KvMode::F16));
  // A software driver has a compiler too, though `auto` prefers the CPU to it.
  DeviceSetup setup = load.device;
  if (setup.choice.api == DeviceChoice::Api::Auto && !choose_device(setup.choice).index)
    setup.choice.api = DeviceChoice::Api::Vulkan;
  const std::unique_ptr<Backend> backend = ChosenDevice(setup, note).open();
  return {backend->device(), audit(*backend, plan, {batch_sizes, load.kernels}, progress)};
}

}  // namespace ridge
