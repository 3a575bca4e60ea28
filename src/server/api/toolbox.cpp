#include "server/api/toolbox.h"

#include <algorithm>

#include "base/printable.h"
#include "runtime/prompt/history.h"
#include "server/api/content.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

constexpr size_t kMostTools = 2048;
constexpr size_t kLongestName = 1024;  // of a namespace, which is repeated for each of its tools
constexpr std::string_view kSearch = "tool_search";

void require_room(size_t tools) {
  if (tools >= kMostTools) throw InputError("there are more than {} tools; declare fewer", kMostTools);
}

// The client runs these, but only the provider's own models know their arguments.
bool lacks_schema(const Json& tool, std::string_view type) {
  constexpr std::string_view kPrefixes[] = {"bash_",    "text_editor_", "memory_",    "browser_",
                                            "computer", "local_shell",  "apply_patch"};
  if (type == "shell") return !tool["environment"]["type"].str().starts_with("container");
  return tool["execution"].str() == "client" ||
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return type.starts_with(prefix); });
}

Function read_function(const Json& definition) {
  Function function{definition["name"].str(), definition["description"].str(),
                    definition["parameters"].otherwise(definition["input_schema"]), definition["strict"].is_true()};
  if (!function.parameters.is_object()) function.parameters = {{"type", "object"}, {"properties", Json::object()}};
  if (const Json examples = definition["input_examples"]; !examples.items().empty()) {
    add_paragraph(function.description, "Examples of its arguments: " + examples.dump());
  }
  if (const Json output = definition["output_schema"]; output.is_object()) {
    add_paragraph(function.description, "Its result follows this schema: " + output.dump());
  }
  return function;
}

Json grammar_of(const Json& free_form) { return free_form["format"]["grammar"].otherwise(free_form["format"]); }

Function read_free_form(const Json& definition) {
  Function function = read_function(definition);
  Json input{{"type", "string"}};
  const Json grammar = grammar_of(definition);
  if (const std::string rules = grammar["definition"].str(); grammar["syntax"].str() == "regex") {
    input = input.with({{"pattern", "^(?:" + rules + ")$"}});
  } else if (!rules.empty()) {
    add_paragraph(function.description, "The input follows this grammar:\n" + rules);
  }
  function.parameters = {{"type", "object"},
                         {"properties", {{"input", input}}},
                         {"required", Json::list({"input"})},
                         {"additionalProperties", false}};
  return function;
}

bool model_may_call(const Json& definition) {
  const std::vector<Json> callers = definition["allowed_callers"].items();
  return callers.empty() || std::ranges::count(callers, "direct", &Json::str) > 0;
}

std::string chosen_name(const Json& choice) {
  if (choice["type"].str() == kSearch) return std::string(kSearch);
  return choice["function"].otherwise(choice["custom"]).otherwise(choice)["name"].str();
}

ToolChoice read_mode(const std::string& mode) {
  if (mode == "auto") return ToolChoice::Auto;
  if (mode == "none") return ToolChoice::None;
  if (mode == "required" || mode == "any") return ToolChoice::Required;
  throw InputError("'tool_choice' cannot be '{}'; give auto, none, required or a function's name", printable(mode));
}

void log_names(std::string line, const std::set<std::string>& names, Request& request) {
  for (const std::string& name : names) line += " " + name;
  if (!names.empty()) request.log_lines.push_back(std::move(line));
}

}  // namespace

// "functions" is the default namespace.
std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() || group == "functions" ? name : group + (group.ends_with('_') ? "" : "__") + name;
}

Origin origin_of(const std::string& name, const Origins& origins) {
  const auto found = origins.find(name);
  return found == origins.end() ? Origin{name} : found->second;
}

std::vector<Offer> Toolbox::read(const Json& holder, std::string_view name) {
  std::vector<Offer> offers;
  if (holder[name].is_null()) return offers;
  for (const Json& tool : required_list(holder, name)) read_tool(tool, "", offers);
  return offers;
}

void Toolbox::read_tool(const Json& tool, const std::string& group, std::vector<Offer>& offers) {
  const std::string type = tool["input_schema"].is_object() ? "" : tool["type"].str();
  if (type == "namespace") {
    const size_t first = offers.size();
    const std::string name = tool["name"].str(), about = tool["description"].str();
    if (name.size() > kLongestName)
      throw InputError("a namespace's name is longer than {} bytes; shorten it", kLongestName);
    for (const Json& member : tool["tools"].items()) read_tool(member, name, offers);
    if (offers.size() == first || about.empty()) return;
    return add_paragraph(offers[first].function.description, format_text("About the group {}: {}", name, about));
  }

  const Json definition = tool["function"].otherwise(tool["custom"]).otherwise(tool);
  const bool searches = type == kSearch && tool["execution"].str() == "client";
  const bool is_function = searches || type.empty() || type == "function" || type == "custom";
  if (!is_function && lacks_schema(tool, type)) {
    throw InputError("a tool of type '{}' is not supported; declare it as a function with a schema", printable(type));
  }
  if (!is_function || !model_may_call(definition)) {
    skipped_.insert(is_function ? definition["name"].str() : type);
    return;
  }

  using Kind = Origin::Kind;
  const Origin origin{searches ? std::string(kSearch) : definition["name"].str(), group,
                      searches           ? Kind::Search
                      : type == "custom" ? Kind::FreeForm
                                         : Kind::Function};
  if (origin.name.empty()) throw InputError("a tool has no name; give each one");
  require_room(offers.size());
  Function function = origin.kind == Kind::FreeForm ? read_free_form(definition) : read_function(definition);
  function.name = flat_name(group, origin.name);
  if (grammar_of(definition)["syntax"].str() == "lark") unenforced_.insert(function.name);
  offers.push_back({function, origin, tool["defer_loading"].otherwise(definition["defer_loading"]).is_true()});
}

Toolbox::Entry& Toolbox::entry_for(const Offer& offer) {
  const std::string& name = offer.function.name;
  if (!entries_.contains(name)) {
    require_room(order_.size());
    order_.push_back(name);
    entries_.emplace(name, Entry{offer, describe_tool(offer.function).dump()});
  }
  return entries_.at(name);
}

void Toolbox::declare(const std::vector<Offer>& offers, bool client_loads) {
  const bool provider_searches =
      std::ranges::any_of(skipped_, [](const std::string& type) { return type.starts_with(kSearch); });
  const bool defers = client_loads && !provider_searches && !std::ranges::all_of(offers, &Offer::deferred);
  for (const Offer& offer : offers) {
    Entry& entry = entry_for(offer);
    if (entry.shown || (offer.deferred && defers)) continue;
    entry.shown = true;
    request_.listed_tools.push_back(entry.offer.function);
  }
}

void Toolbox::load(const Offer& offer, ChatMessage& message) {
  Entry& entry = entry_for(offer);
  const std::string description = describe_tool(offer.function).dump();
  entry = {offer, description, entry.shown && entry.description == description};
  load(offer.function.name, message);
}

void Toolbox::load(const std::string& name, ChatMessage& message) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return remove(name, message);
  Entry& entry = found->second;
  add_line(message.text, entry.shown ? format_text("You can call the function {}, which is described above.", name)
                                     : "You can now call this function:\n" + entry.description);
  entry.shown = entry.callable = message.loads_tools = true;
}

void Toolbox::remove(const std::string& name, ChatMessage& message) {
  if (const auto found = entries_.find(name); found != entries_.end()) found->second.callable = false;
  add_line(message.text, format_text("The function {} is no longer available.", name));
}

std::vector<std::string> Toolbox::named_by(const Json& reference) const {
  const std::string name = chosen_name(reference);
  const bool is_group = reference["type"].str() == "namespace";
  const std::string flat = flat_name(reference["namespace"].str(), name);
  if (!is_group && entries_.contains(flat)) return {flat};
  std::vector<std::string> names;
  for (const auto& [candidate, entry] : entries_) {
    if ((is_group ? entry.offer.origin.group : entry.offer.origin.name) == name) names.push_back(candidate);
  }
  return names;
}

std::vector<std::string> Toolbox::callable() const {
  std::vector<std::string> names = order_;
  std::erase_if(names, [&](const std::string& name) { return !entries_.at(name).callable; });
  return names;
}

Origins Toolbox::choose(const Json& choice) {
  std::vector<std::string> names = callable();
  std::string mode = choice.is_null() ? "auto" : choice.is_text() ? choice.str() : choice["type"].str();
  if (mode == "allowed_tools") {
    const Json allowed = choice["allowed_tools"].otherwise(choice);
    std::set<std::string> kept;
    for (const Json& reference : required_list(allowed, "tools")) {
      for (const std::string& name : named_by(reference)) kept.insert(name);
    }
    std::erase_if(names, [&](const std::string& name) { return !kept.contains(name); });
    mode = allowed["mode"].otherwise("auto").str();
  } else if (const std::string name = chosen_name(choice); !name.empty()) {
    const std::vector<std::string> named = named_by(choice);
    request_.required_tool = named.empty() ? name : named[0];
    request_.parallel_calls = false;
    mode = "required";
    if (!named.empty() && !entries_.at(named[0]).shown) load(named[0], request_.messages.emplace_back(Role::System));
  }
  request_.tool_choice = read_mode(mode);

  Origins origins;
  for (const std::string& name : names) {
    const Entry& entry = entries_.at(name);
    // A tool that was never described may be called, but must not be forced on the model.
    if (entry.shown || request_.tool_choice != ToolChoice::Required) request_.tools.push_back(entry.offer.function);
    origins.emplace(name, entry.offer.origin);
  }
  log_names("skipped tools that only a provider can run:", skipped_, request_);
  log_names("showed the model a Lark grammar that is not enforced, for:", unenforced_, request_);
  return origins;
}

}  // namespace ridge::server
