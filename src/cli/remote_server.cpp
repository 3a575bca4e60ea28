#include "cli/remote_server.h"

#include <utility>

#include "base/environment.h"
#include "hub/http.h"

namespace ridge {
namespace {

constexpr size_t kLargestAnswer = size_t{16} << 20;

struct Answer {
  int status = 0;
  std::string text;
};

Answer send(const std::string& address, const std::string& key, const Json& body) {
  const std::optional<hub::Url> url = hub::Url::parse(address);
  if (!url) throw ServerTrouble("cannot be asked");
  Answer answer;
  const auto keep = [&](std::string_view data) {
    if (answer.text.append(data).size() > kLargestAnswer) throw Error("the answer is too long");
  };
  try {
    answer.status = hub::http_send({.url = *url,
                                    .token = key,
                                    .token_origin = url->origin(),
                                    .avoids_proxy = true,
                                    .json = body.is_null() ? "" : body.dump(),
                                    .on_data = keep})
                        .status;
  } catch (const Error&) {
    throw ServerTrouble("cannot be reached");
  }
  return answer;
}

}  // namespace

RemoteServer::RemoteServer(std::string origin, std::optional<std::string> key)
    : origin_(std::move(origin)), key_(std::move(key)), needs_key_(key_.has_value()) {}

Json RemoteServer::ask(std::string_view path, const Json& body) {
  const std::string address = origin_ + std::string(path);
  Answer answer = send(address, key_.value_or(""), body);
  if (answer.status == 401 && !key_) {
    needs_key_ = true;
    key_ = environment_variable("RIDGE_API_KEY");
    if (key_) answer = send(address, *key_, body);
  }
  if (answer.status == 401) throw ServerTrouble("wants the right key in --api-key or RIDGE_API_KEY");
  if (answer.status == 404 && path.starts_with("/v1/models/")) return {};
  const Json object = Json::parse_object(answer.text);
  if (!body.is_null() && (answer.status != 200 || !object["error"].is_null())) {
    throw ServerTrouble("failed, and its log says why");
  }
  if (object.is_null()) throw ServerTrouble("does not answer as a Ridge server does");
  return object;
}

Json RemoteServer::describe(std::string_view model) { return ask("/v1/models/" + hub::encode_path(model)); }

}  // namespace ridge
