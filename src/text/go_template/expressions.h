// Translates the pipelines of a Go template into Jinja's expressions.

#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

namespace ridge::go_template {

// The Jinja for each variable that is visible, such as "$last", and for "$" and ".".
using Names = std::map<std::string_view, std::string>;

// Throws InputError for a function, a field or a variable that is not known.
std::string translate_pipeline(std::span<const std::string_view> words, const Names& names);

std::string jinja_literal(std::string_view text);

}  // namespace ridge::go_template
