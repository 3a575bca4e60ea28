// The files that describe the models on a machine: Ollama's manifests and templates, and the settings file.

#include <algorithm>

#include "fuzz/targets.h"
#include "hub/file_names.h"
#include "hub/name_matching.h"
#include "hub/ollama_manifest.h"
#include "hub/settings_file.h"
#include "text/chat_template.h"
#include "text/go_template/translation.h"

namespace ridge::fuzz {

// A manifest, and then four blobs. The last digit of a blob's name chooses among them.
void ollama_manifest(std::string_view input) {
  const auto files = sections<5>(input);
  const auto require_inside = [](const std::string& blob) {
    require(hub::stays_inside(blob) && hub::file_name(blob) == blob, "a blob lies in the store");
  };
  const hub::OllamaManifest manifest = hub::read_ollama_manifest(files[0], [&](const std::string& blob) {
    require_inside(blob);
    return std::string(files[1 + blob.back() % 4]);
  });
  require(manifest.weights.empty() != manifest.refusal.empty(), "a model has weights or a refusal");
  if (!manifest.weights.empty()) require_inside(manifest.weights);
  if (!manifest.go_template.empty()) require_inside(manifest.go_template);
}

void settings_file(std::string_view input) {
  const hub::SettingsFile file = hub::parse_settings(input, "models.toml");
  std::vector<std::string> names;
  names.reserve(file.aliases.size());
  for (const hub::SettingsFile::Alias& alias : file.aliases) names.push_back(alias.name);
  for (const std::string& name : names) {
    const std::vector<std::string> near = hub::near_names(name, names);
    require(!near.empty() && near[0] == name, "no alias is nearer to a name than its own");
  }
}

void go_chat_template(std::string_view input) {
  const ChatRequest request = ChatRequest::from_json(R"({"messages": [{"role": "system", "content": "Be brief."},
      {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}, {"role": "user", "content": "Oh?"}]})");
  go_template::is_preferred(input, "{{ messages }}");
  ChatTemplate(go_template::to_jinja(input)).render(request);
}

}  // namespace ridge::fuzz
