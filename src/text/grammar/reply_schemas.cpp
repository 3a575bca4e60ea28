#include "text/grammar/reply_schemas.h"

#include "base/printable.h"

namespace ridge::grammar {
namespace {

Schema schema_of(const Tool& tool) {
  const bool has_schema = !tool.parameters.empty() && tool.parameters != "null";
  if (!tool.strict || !has_schema) return Schema::lenient(tool.parameters);
  try {
    return Schema::exact(tool.parameters, Schema::work_for_tool(tool.parameters));
  } catch (const InputError& error) {
    throw InputError("in the tool '{}', {}", printable(tool.name), error.message());
  }
}

}  // namespace

ReplySchemas::ReplySchemas(const ReplyRules& rules) {
  const auto note = [&](const Schema& schema) {
    passed_over.insert(schema.passed_over().begin(), schema.passed_over().end());
  };
  tools.reserve(rules.tools.size());
  for (const Tool& tool : rules.tools) note(tools.emplace_back(schema_of(tool)));
  if (rules.schema)
    note(answer.emplace(rules.strict_schema ? Schema::exact(*rules.schema) : Schema::tolerant(*rules.schema)));
}

}  // namespace ridge::grammar
