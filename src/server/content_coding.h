#pragma once

// Reads request bodies that were sent compressed.

#include <optional>
#include <string>
#include <string_view>

#include "server/refusal.h"

namespace ridge::server {

inline constexpr std::string_view kContentCodings = "gzip, deflate, zstd";

Refusal body_too_large();

// `coding` is the Content-Encoding header, or empty.
std::optional<Refusal> check_content_coding(std::string_view coding);

// Nothing if the body is not compressed. Throws Refused if it is damaged, or as soon as it grows past kLargestBody.
std::optional<std::string> decompress(std::string_view body, std::string_view coding);

}  // namespace ridge::server
