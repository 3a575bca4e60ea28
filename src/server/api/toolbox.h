#pragma once

// The tools of one request. Those that are declared go to the template's list, at the top of the prompt. Those that
// come later are described in the message that loads them, so that nothing before it changes and the cache still
// serves.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/request.h"

namespace ridge::server {

// The model knows only functions, in one flat list. This is what one was in the request.
struct Origin {
  enum class Kind {
    Function,
    FreeForm,  // its one argument, `input`, is the call's text
    Search,    // the client's own search for deferred tools
  };

  std::string name;
  std::string group;
  Kind kind = Kind::Function;
};
using Origins = std::map<std::string, Origin, std::less<>>;

std::string flat_name(const std::string& group, const std::string& name);
Origin origin_of(const std::string& name, const Origins& origins);

// The text of a free-form call.
inline std::string free_text(std::string_view arguments) { return Json::parse_object(arguments)["input"].str(); }

struct Offer {
  Function function;
  Origin origin;
  bool deferred = false;
};

class Toolbox {
 public:
  explicit Toolbox(Request& request) : request_(request) {}

  // A list of tools in any API's form. Those that only a provider can run are left out.
  std::vector<Offer> read(const Json& holder, std::string_view name = "tools");

  // Deferred tools are listed too if nothing could load them: the client has no way, or leaves it to the provider.
  void declare(const std::vector<Offer>& offers, bool client_loads);

  // These hold from the message on, and say so in its text.
  void load(const Offer& offer, ChatMessage& message);
  void load(const std::string& name, ChatMessage& message);
  void remove(const std::string& name, ChatMessage& message);

  // The flat names of what a reference stands for: one tool, or a group.
  std::vector<std::string> named_by(const Json& reference) const;
  std::vector<std::string> callable() const;

  // Applies `tool_choice`, in any API's form, and gives the request its tools. It comes after all the messages.
  Origins choose(const Json& choice);

 private:
  struct Entry {
    Offer offer;
    std::string description;
    bool shown = false;
    bool callable = true;
  };

  void read_tool(const Json& tool, const std::string& group, std::vector<Offer>& offers);
  Entry& entry_for(const Offer& offer);

  Request& request_;
  std::map<std::string, Entry> entries_;
  std::vector<std::string> order_;
  std::set<std::string> skipped_;
  std::set<std::string> unenforced_;
};

}  // namespace ridge::server
