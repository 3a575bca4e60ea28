// The flags of `ridge serve`, and the recipe that they and a model's stored settings make.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/drafting.h"
#include "cli/flags.h"
#include "cli/tower_flag.h"
#include "runtime/model_recipe.h"

namespace ridge {

struct ServeOptions {
  std::vector<std::string> models;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<std::string> api_key;
  std::string api_key_file;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  std::optional<std::string> alias;
  uint32_t stop_timeout_seconds = 30;
  bool logs_requests = false;
  bool json = false;
  CacheSettings cache;

  // A model's stored settings may change these, but for the queue.
  std::optional<double> keep_alive;
  uint32_t max_tokens = UINT32_MAX;
  std::string template_file;
  std::optional<bool> thinking;
  ManyClients clients;
  LoadSettings load;
  SamplingChoices sampling;
  DraftOptions drafts;
  TowerOption tower;
  Preset preset;

  uint32_t most_requests() const { return clients.parallel + clients.queue; }
};

void declare_serving(Flags& flags, ServeOptions& options);

// Its arguments must outlive it. Any number of threads may use it at once.
class RecipeMaker {
 public:
  // `server` is what the command line alone has set through `given`. Both throw InputError.
  RecipeMaker(const ServeOptions& server, const Flags& given, const CacheSpace& cache);
  SharedRecipe operator()(const hub::CatalogueEntry& model) const;

 private:
  const ServeOptions& server_;
  const Flags& given_;
  const CacheSpace& cache_;
  ChatSettings given_chat_;  // read once, since its template may come from a pipe
};

}  // namespace ridge
