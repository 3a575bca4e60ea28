#pragma once

// What the MTP heads of all architectures start and end with.

#include <optional>
#include <span>

#include "model/mtp.h"
#include "model/weights.h"

namespace ridge {

Matrix copy_of_rows(Matrix matrix, std::span<const uint32_t> rows);

// eh_proj, which some folders hold as two halves. Throws InputError if the checkpoint has no head for this shape.
Matrix read_draft_merge(const DraftHead& head, const Weights::Scope& joint, const Shape& shape);

// Ends the head, which picks from the rows of `output` that it may draft, times the normalised rows `drafted`.
void pick_drafts(PlanBuilder& plan, const DraftHead& head, Slice drafted, const std::optional<Norm>& norm,
                 const Matrix& output);

}  // namespace ridge
