#pragma once

// What the ops' host code asks of one API's compiled kernels: which variants a device can run, and which come first.

#include <span>
#include <string>
#include <vector>

#include "backend/gpu/kernels/attention/variants.h"
#include "backend/gpu/kernels/project/variants.h"

namespace ridge::gpu {

struct DeltaVariant : Variant {
  bool chunked = false;
  uint32_t columns = 0;   // of a head's state, in a workgroup, if the head is divided
  bool in_pairs = false;  // a thread of a divided head takes two columns, and so reads each key for both
};

struct SparseVariant : Variant {
  std::string_view shader;
  uint32_t parts = 1;  // subgroups that share a tile, each taking a part of the head
  uint32_t threads = 0;
};

class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;

  // `banks` are those of all the op's products.
  virtual std::vector<ProjectVariant> project_variants(const Features& features,
                                                       std::span<const params::BankConstants> banks) const = 0;
  virtual std::vector<ProjectVariant> expert_variants(const Features& features,
                                                      std::span<const params::BankConstants> banks) const = 0;
  virtual std::vector<AttentionVariant> attention_variants(const Features& features, const Attention& op) const = 0;
  virtual std::vector<DeltaVariant> delta_variants(const Features& features) const = 0;
  virtual std::vector<SparseVariant> sparse_variants(const Features& features) const = 0;

  // For a matrix of so many rows.
  virtual std::vector<Preference> project_defaults(uint32_t rows) const = 0;
  virtual std::vector<Preference> expert_defaults(const Mixture& op) const = 0;
  virtual std::vector<Preference> attention_defaults(const Attention& op) const = 0;
  virtual std::vector<Preference> delta_defaults() const = 0;
  virtual std::vector<Preference> sparse_defaults() const = 0;

  // Whether the device has the shared memory that the pipeline needs.
  virtual bool fits_shared_memory(const Features& features, const PipelineKey& pipeline) const = 0;

  // Whether the kernel can run with PipelineKey::fenced.
  virtual bool has_fenced_form(const PipelineKey& pipeline) const = 0;

  // Changes with the kernels, the variants, and the host code that dispatches them.
  virtual const std::string& digest() const = 0;
};

}  // namespace ridge::gpu
