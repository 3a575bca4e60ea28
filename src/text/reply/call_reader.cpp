#include "text/reply/call_reader.h"

namespace ridge {

const grammar::Schema& DeclaredTool::schema() const {
  if (!schema_) schema_ = grammar::Schema::lenient(parameters);
  schema_->renew_allowance(grammar::kBriefWork);
  return *schema_;
}

bool CallReader::sees_opening(CallFormat format, Cursor& cursor) {
  return cursor.sees(opening_of(format)) || (format == CallFormat::Llama && cursor.sees("{")) ||
         (format == CallFormat::Xml && cursor.sees(kXmlTags.function_opening));
}

std::unique_ptr<CallReader> CallReader::make(CallFormat format, DeclaredTools tools) {
  if (const XmlTags* tags = xml_tags_of(format)) return make_xml_call_reader(*tags, tools);
  return format == CallFormat::Gemma ? make_gemma_call_reader(tools) : make_json_call_reader(format, tools);
}

}  // namespace ridge
