#pragma once

// Answers the requests that need a model, once that is loaded.

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "server/api/apis.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/model_lists.h"
#include "server/recent_misses.h"

namespace ridge::server {

struct ModelRequest {
  std::string path;  // canonical
  Json body;
  std::shared_ptr<Booking> booking;
  std::function<bool()> client_left;
  std::mutex* large_bodies = nullptr;  // to hold while it is tokenized, if it is one of them
  DescribeRefusal dialect = nullptr;
  std::function<Refusal()> refuse_late;  // words and logs the current exception, after the headers have gone out
};

// Any number of threads may use it at once. It must outlive its responses.
class ModelRequests {
 public:
  ModelRequests(Models models, Metrics& metrics, std::function<void(std::string_view)> log, SettingNames names)
      : models_(models), metrics_(metrics), log_(std::move(log)), names_(names) {}

  static bool takes(std::string_view path);

  // It reads the body before it returns. What it returns then waits for the model, and gives the response. Both throw
  // Refused, InputError or Error.
  using Respond = std::function<HttpResponse()>;
  Respond read(const ModelRequest& request);

  const RecentMisses& misses() const { return misses_; }

 private:
  Respond load_or_unload(const ModelRequest& request);
  Respond count(const ModelRequest& request) const;
  Respond generate(const ModelRequest& request);
  Respond compute_vectors(const ModelRequest& request) const;
  void record(std::string_view path, const Outcome& outcome);

  Models models_;
  Metrics& metrics_;
  std::function<void(std::string_view)> log_;
  SettingNames names_;
  RecentMisses misses_;
};

}  // namespace ridge::server
