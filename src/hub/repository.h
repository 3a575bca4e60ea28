// Lists and fetches the files of a repository on the hub.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"
#include "hub/http.h"

namespace ridge::hub {

struct RemoteFile {
  std::string path;  // relative, and never leading out of its folder
  uint64_t size = 0;
  std::string hash;         // 64 hex digits of SHA-256, or 40 of Git's object id; empty if the hub withholds it
  std::string shared_hash;  // 64 hex digits that name it in the shared store, or empty
};

struct Listing {
  std::string commit;  // 40 hex digits
  std::vector<RemoteFile> files;

  std::vector<std::string> paths() const;
};

// Receives a file, from where it left off.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual uint64_t size() const = 0;
  virtual void clear() = 0;
  virtual void append(std::string_view bytes) = 0;
};

// A model's repository on the hub. Nothing that it returns is left unchecked.
class Repository {
 public:
  // `note` is told when the hub asks for a pause. `waiting` is called during any pause, and may throw.
  explicit Repository(std::string name, MessageSink note = {}, std::function<void()> waiting = {});

  const std::string& name() const { return name_; }

  // Of a branch, a tag or a commit.
  Listing list(std::string_view revision) const;

  // Fills the sink with the file's bytes before `end`, resuming when the connection breaks.
  void fetch(std::string_view commit, const RemoteFile& file, Sink& sink, uint64_t end) const;

  [[noreturn]] void refuse_access() const;

 private:
  Url address(std::string_view path) const;
  Response get(Request request) const;
  Response get_text(const Url& url, std::string& text) const;
  bool back_off(const TransientError& error, int failures) const;
  [[noreturn]] void refuse_answer() const;

  std::string name_;
  MessageSink note_;
  std::function<void()> waiting_;
  Url endpoint_;
  std::string token_;
};

}  // namespace ridge::hub
