#include "model/mtp.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "format/codecs.h"
#include "format/matrix_views.h"
#include "model/decoder.h"
#include "model/draft_parts.h"

namespace ridge {

Matrix copy_of_rows(Matrix matrix, std::span<const uint32_t> rows) {
  const auto copy = std::make_shared<std::vector<std::byte>>();
  copy->reserve(rows.size() * matrix.row_bytes());
  for (const uint32_t row : rows) {
    const Matrix one = rows_of(matrix, row, 1);
    copy->insert(copy->end(), one.row(0), one.row(1));
  }
  matrix.gatherer = nullptr;
  matrix.rows = rows.size();
  matrix.data = copy->data();
  matrix.owner = copy;
  return matrix;
}

bool has_draft_head(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors(), [&](const Tensor& tensor) {
    if (checkpoint.container() == Container::Gguf) return tensor.name.ends_with(".nextn.eh_proj.weight");
    return tensor.name == "mtp.fc.weight" || tensor.name == "mtp.fc_hidden.weight";
  });
}

Matrix read_draft_merge(const DraftHead& head, const Weights::Scope& joint, const Shape& shape) {
  const uint32_t d = shape.width;
  if (joint.contains("nextn.eh_proj.weight")) return joint.matrix("nextn.eh_proj", d, 2 * d);
  if (!joint.contains("fc_hidden.weight")) {
    throw InputError("{} holds no MTP head for a model of {} layers; give the head that was published for this model",
                     printable_path(head.checkpoint.path()), shape.layers);
  }
  const std::array halves{joint.matrix("fc_embedding", d, d), joint.matrix("fc_hidden", d, d)};
  std::vector<float> values(size_t{2} * d * d);
  for (size_t i = 0; i < size_t{2} * d; ++i) decode_row(halves.at(i % 2), i / 2, {&values[i * d], d});
  return float_matrix(std::move(values), 2 * d);
}

void pick_drafts(PlanBuilder& plan, const DraftHead& head, Slice drafted, const std::optional<Norm>& norm,
                 const Matrix& output) {
  std::vector<uint32_t> fixed(head.vocabulary.begin(), std::ranges::lower_bound(head.vocabulary, output.rows));
  if (fixed.empty() || fixed.size() == output.rows) {
    plan.end_draft(plan.project(drafted, norm, {{output}})[0]);
  } else {
    Matrix rows = copy_of_rows(output, fixed);
    plan.end_draft(plan.score({drafted, norm, output, std::move(fixed)}, std::move(rows)));
  }
}

void Decoder::add_draft_head(const DraftHead& head, const Norm& output_norm, const AddLayer& add_layer) {
  Weights own(head.checkpoint, shape_);
  const Weights::Scope joint = own.draft_joint();
  const Matrix merge = read_draft_merge(head, joint, shape_);
  const uint32_t d = shape_.width;
  const float offset = head.checkpoint.container() == Container::Gguf ? 0 : 1;
  const auto own_or = [&](const std::string& stem, const Matrix& shared) {
    return joint.contains(stem + ".weight") ? joint.matrix(stem, shared.rows, d) : shared;
  };
  const Norm norm =
      joint.contains("nextn.shared_head_norm.weight") ? joint.norm("nextn.shared_head_norm", d, offset) : output_norm;

  const Slice stream = x_;
  plan_.begin_draft();
  x_ = plan_.join(own_or("nextn.embed_tokens", weights_.embedding()),
                  {.stream = stream,
                   .embedding_norm = joint.norm("nextn.enorm", d, offset),
                   .stream_norm = output_norm,
                   .drafted_norm = norm,
                   .hidden_norm = joint.norm("nextn.hnorm", d, offset)},
                  merge);
  add_layer(own.draft_layer(), offset);

  const Slice drafted = plan_.gather(std::exchange(x_, stream));
  pick_drafts(plan_, head, drafted, norm, own_or("nextn.shared_head_head", weights_.output()));
}

}  // namespace ridge
