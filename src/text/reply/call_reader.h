// Reads tool calls from a reply as it streams.

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/schema.h"
#include "text/reply/cursor.h"
#include "text/reply/reply_rules.h"

namespace ridge {

// A tool whose schema is read once, when it is first needed.
class DeclaredTool : public Tool {
 public:
  explicit DeclaredTool(Tool tool) : Tool(std::move(tool)) {}

  // Its checks give up after a millisecond's work or so.
  const grammar::Schema& schema() const;

 private:
  mutable std::optional<grammar::Schema> schema_;
};

using DeclaredTools = std::span<const DeclaredTool>;

// Reads what may be one tool call, and writes its arguments as JSON.
class CallReader {
 public:
  enum class Status { Unfinished, Complete, Broken };

  static bool sees_opening(CallFormat format, Cursor& cursor);
  // The tools must outlive the reader. For an addressed format, give only the tool that the header has named.
  static std::unique_ptr<CallReader> make(CallFormat format, DeclaredTools tools);
  virtual ~CallReader() = default;

  // `text` begins at the call's opening tag, and is longer each time.
  virtual Status read(std::string_view text) = 0;
  // Consumes the call's ending, which models may leave out. If a list of calls continues, returns the next call's
  // reader.
  virtual std::unique_ptr<CallReader> read_ending(Cursor& cursor) const = 0;

  // Null until the text is sure to be a call.
  const DeclaredTool* tool() const { return tool_; }
  // Only ever grows.
  const std::string& arguments() const { return arguments_; }
  // How much of the text is used up. It leaves out the ending.
  size_t position() const { return position_; }

 protected:
  static Status failure_of(const Cursor& cursor) { return cursor.is_starved ? Status::Unfinished : Status::Broken; }

  const DeclaredTool* tool_ = nullptr;
  std::string arguments_;
  size_t position_ = 0;
};

// For Hermes, Llama, Mistral and Harmony.
std::unique_ptr<CallReader> make_json_call_reader(CallFormat format, DeclaredTools tools);
// For {"name": N, "arguments": {...}} without a tag, or the first of a list of them.
std::unique_ptr<CallReader> make_bare_call_reader(DeclaredTools tools);
std::unique_ptr<CallReader> make_xml_call_reader(const XmlTags& tags, DeclaredTools tools);
std::unique_ptr<CallReader> make_gemma_call_reader(DeclaredTools tools);

}  // namespace ridge
