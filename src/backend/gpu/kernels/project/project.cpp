// Runs a projection with the variant that is chosen for the batch size.

#include <functional>

#include "backend/gpu/kernels/project/narrow_products.h"
#include "backend/gpu/kernels/project/tiled_products.h"

namespace ridge::gpu {
namespace {

bool is_direct(const ProjectVariant& variant) { return variant.method == Method::Direct; }

// Kernels cannot tell MQ4 from HFQ4, whose inputs are not rotated and so do not bear rounding to four bits.
std::vector<ProjectVariant> suited_to(const Project& op, std::vector<ProjectVariant> variants) {
  if (!std::ranges::all_of(op.parts, [](const Project::Part& part) { return info(part.weight.type).rotated; }))
    std::erase_if(variants, std::mem_fn(&ProjectVariant::in_nibbles));
  return variants;
}

// Layers repeat their weight types, so a model needs only a few rounds of fit tests.
std::vector<ProjectVariant> offered_variants(const Projection& projection) {
  Context& context = projection.context;
  const std::vector<params::BankConstants> banks = banks_of(projection.products);
  std::vector<Words> key(banks.size());
  std::ranges::transform(banks, key.begin(), words_of<params::BankConstants>);
  const auto [known, is_new] = context.project_offers.try_emplace(std::move(key));
  if (is_new) known->second = context.library().project_variants(context.features, banks);
  return suited_to(projection.op, known->second);
}

class ProjectKernel final : public Kernel {
 public:
  ProjectKernel(const Project& op, Context& context)
      : projection_(op, context),
        variants_(context.choose(op, offered_variants(projection_),
                                 context.library().project_defaults(projection_.products[0].bank.tiles * kTileRows))),
        narrow_(projection_, variants_.most_rows_with(is_direct, context.most_rows(op.input))),
        tiled_(projection_, variants_.all()) {}

  void spend(uint64_t& spare) override { tiled_.keep_expanded(spare); }
  void prepare(Dispatches& dispatches) const override { tiled_.prepare(dispatches); }

  std::optional<RoundedInput> rounded_input(const BatchShape& shape) const override {
    return is_direct(variants_.at(shape.rows)) ? narrow_.rounded_input() : std::nullopt;
  }

  bool can_round(const BatchShape& shape, const RoundedInput& wanted) const override {
    const Project& op = projection_.op;
    return is_direct(variants_.at(shape.rows)) && op.epilogue != Epilogue::Store && wanted.slice == op.output;
  }

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    const ProjectVariant& variant = variants_.at(shape.rows);
    const size_t first = dispatches.size();
    if (variant.is_narrow()) {
      narrow_.encode(variant, shape, dispatches);
    } else {
      tiled_.encode(variant, shape.rows, dispatches);
    }
    for (Dispatch& dispatch : std::span(dispatches).subspan(first)) dispatch.variant = variant.info.name;
  }

 private:
  Projection projection_;
  VariantsByWidth<ProjectVariant> variants_;
  NarrowProducts narrow_;
  TiledProducts tiled_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Project& op, Context& context) {
  return std::make_unique<ProjectKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Project& op, const Features& features) {
  Resources unused;
  BankStore store(unused, features.buffer_bytes);
  return infos_of(suited_to(op, features.kernels->project_variants(features, banks_of(lay_out_products(op, store)))));
}

}  // namespace ridge::gpu
