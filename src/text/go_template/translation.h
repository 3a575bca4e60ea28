// Ollama's chat templates, which are written in Go's text/template language.

#pragma once

#include <string>
#include <string_view>

namespace ridge::go_template {

// As opposed to Jinja.
bool is_go(std::string_view source);

// A Jinja template that makes the prompt that Ollama would. Throws InputError for what it cannot translate.
std::string to_jinja(std::string_view source);

// Whether a model should use Ollama's template, and not the Jinja one in its file, which is empty if it has none. Most
// Go templates only restate that, with less care for tools and thoughts, so it must have words of its own.
bool is_preferred(std::string_view source, std::string_view own_jinja);

}  // namespace ridge::go_template
