#include "model/mtp.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "model/decoder.h"

namespace ridge {
namespace {

Matrix rows_of(Matrix matrix, std::span<const uint32_t> rows) {
  const auto copy = std::make_shared<std::vector<std::byte>>();
  copy->reserve(rows.size() * matrix.row_bytes());
  for (const uint32_t row : rows) copy->insert(copy->end(), matrix.row(row), matrix.row(row + 1));
  matrix.rows = rows.size();
  matrix.data = copy->data();
  matrix.owner = copy;
  return matrix;
}

}  // namespace

bool has_draft_head(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors(), [](const Tensor& tensor) {
    return tensor.name.ends_with(".nextn.eh_proj.weight") || tensor.name == "mtp.fc.weight";
  });
}

void Decoder::add_draft_head(const DraftHead& head, const Norm& output_norm, const AddLayer& add_layer) {
  Weights own(head.checkpoint, shape_);
  const Weights::Scope joint = own.draft_joint();
  if (!joint.contains("nextn.eh_proj.weight")) {
    throw InputError("{} holds no MTP head for a model of {} layers; give the head that was published for this model",
                     printable_path(head.checkpoint.path()), shape_.layers);
  }
  const uint32_t d = shape_.width;
  const float offset = head.checkpoint.container() == Container::Gguf ? 0 : 1;
  const auto own_or = [&](const std::string& stem, const Matrix& shared) {
    return joint.contains(stem + ".weight") ? joint.matrix(stem, shared.rows, d) : shared;
  };
  const Norm norm =
      joint.contains("nextn.shared_head_norm.weight") ? joint.norm("nextn.shared_head_norm", d, offset) : output_norm;

  const Slice stream = x_;
  x_ = plan_.join(own_or("nextn.embed_tokens", weights_.embedding()),
                  {.stream = stream,
                   .embedding_norm = joint.norm("nextn.enorm", d, offset),
                   .stream_norm = output_norm,
                   .drafted_norm = norm,
                   .hidden_norm = joint.norm("nextn.hnorm", d, offset)},
                  joint.matrix("nextn.eh_proj", d, 2 * d));
  add_layer(own.draft_layer(), offset);

  const Slice drafted = plan_.gather(std::exchange(x_, stream));
  const Matrix output = own_or("nextn.shared_head_head", weights_.output());
  std::vector<uint32_t> fixed(head.vocabulary.begin(), std::ranges::lower_bound(head.vocabulary, output.rows));
  if (fixed.empty() || fixed.size() == output.rows) {
    plan_.pick(plan_.project(drafted, norm, {{output}})[0]);
  } else {
    Matrix rows = rows_of(output, fixed);
    plan_.pick(plan_.score({drafted, norm, output, std::move(fixed)}, std::move(rows)));
  }
}

}  // namespace ridge
