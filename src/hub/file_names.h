// What the name of a published file says about it.

#pragma once

#include <array>
#include <string>
#include <string_view>

namespace ridge::hub {

inline constexpr std::string_view kGgufEnding = ".gguf";
inline constexpr std::array<std::string_view, 5> kUnquantised{"bf16", "f16", "fp16", "f32", "fp32"};

// Unsloth marks its own mixes so: UD-Q4_K_M.
inline constexpr std::string_view kMixPrefix = "ud-";

// The kinds of file that are published beside a model.
inline constexpr std::string_view kHeadKind = "mtp";
inline constexpr std::array<std::string_view, 3> kDrafterKinds{"dflash", "eagle3", "dspark"};
inline constexpr std::string_view kProjectorKind = "mmproj";
inline constexpr std::string_view kImportanceKind = "imatrix";

std::string_view file_name(std::string_view path);

// Whether the path is relative, and cannot lead out of its folder.
bool stays_inside(std::string_view path);

// hipfire's files, whose ending is the only name that their quantisation has: .mq4, .mq4-xt, .hf6, .hfq.
bool is_hfq(std::string_view path);

// The last word of the path that names a quantisation, as it is spelt there; or nothing.
std::string quant_in(std::string_view stem);

// One of the kinds above, or nothing for a model. "MTP" inside a name marks either a head or a whole model that has
// one, and is taken for a head only `beside_model`.
std::string_view companion_kind(std::string_view path, bool beside_model);

// Whether files of this kind are for the drafter's setting.
inline bool is_block_drafter_kind(std::string_view kind) { return kind == "dflash" || kind == "dspark"; }

// The path without any such word and the separator beside it.
std::string without_word(std::string path, std::string_view word);

}  // namespace ridge::hub
