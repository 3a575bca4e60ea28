// The kernels of the ops that have one variant, and the probes.

#include "backend/gpu/params/block.h"
#include "backend/gpu/params/draft.h"
#include "backend/gpu/params/encoder.h"
#include "backend/gpu/params/pick.h"
#include "backend/gpu/params/probes.h"
#include "backend/gpu/params/rows.h"
#include "backend/gpu/params/streams.h"
#include "backend/gpu/params/tower.h"
#include "backend/hip/variants/kernel_table.h"

namespace ridge::hip {
namespace {

namespace params = gpu::params;

std::string add_form(const params::AddNormed::Constants& constants, uint32_t /*threads*/) {
  return constants.pair ? "pair" : "single";
}

// The most logits that a thread holds.
std::string pick_form(const params::PickParts::Constants& constants, uint32_t /*threads*/) {
  return constants.own <= 8 ? "8" : "32";
}

}  // namespace

std::vector<KernelEntry> plain_kernels() {
  return {
      kernel<params::StreamProbe>("probe_stream", "probes"),
      kernel<params::ArithmeticProbe>("probe_f16_matrix", "probes"),
      kernel<params::ArithmeticProbe>("probe_int8_matrix", "probes"),
      kernel<params::ArithmeticProbe>("probe_f32", "probes"),
      kernel<params::ArithmeticProbe>("probe_int8", "probes"),
      kernel<params::Embed>("embed", "rows"),
      kernel<params::Gather>("gather", "rows"),
      kernel<params::AddNormed>("add_normed", "rows", add_form),
      kernel<params::PickParts>("pick_parts", "pick", pick_form),
      kernel<params::PickMerge>("pick_merge", "pick"),
      kernel<params::PickMerge>("pick_draft", "pick"),
      kernel<params::Join>("join", "draft"),
      kernel<params::ScoreListed>("score", "draft"),
      kernel<params::Tap>("tap", "block"),
      kernel<params::BlockConvolution>("convolve", "block"),
      kernel<params::ChainLink>("chain_link", "block"),
      kernel<params::Spread>("spread", "streams"),
      kernel<params::Silu>("silu", "streams"),
      kernel<params::Blend>("blend", "streams"),
      kernel<params::NgramMix>("ngram_mix", "streams"),
      kernel<params::AddPositions>("add_positions", "encoder"),
      kernel<params::LayerNorm>("layer_norm", "encoder"),
      kernel<params::Activate>("activate", "encoder"),
      kernel<params::Mean>("mean", "encoder"),
      kernel<params::TurnHeads>("turn_heads", "tower"),
      kernel<params::Clamp>("clamp_rows", "tower"),
      kernel<params::MergeRows>("merge_rows", "tower"),
  };
}

}  // namespace ridge::hip
