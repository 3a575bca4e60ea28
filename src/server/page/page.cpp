#include "server/page/page.h"

#include <random>

#include "base/text_format.h"
#include "page_files.h"
#include "runtime/json.h"
#include "server/page/clients.h"

namespace ridge::server {
namespace {

// Only the browser knows the address by which the server was reached.
constexpr std::string_view kOriginMark = "@origin@";

// JSON that cannot close the script element that holds it.
std::string facts(const ModelCard& model, bool needs_key) {
  std::vector<Json> clients;
  for (const ClientSettings& settings : client_settings({std::string(kOriginMark), model.context, needs_key})) {
    clients.push_back(as_json(settings));
  }
  const Json all{{"model", model.name},   {"context", model.context},  {"thinks", model.thinks},
                 {"needsKey", needs_key}, {"originMark", kOriginMark}, {"clients", clients}};
  std::string safe;
  for (const char byte : all.dump()) safe += byte == '<' ? "\\u003c" : std::string(1, byte);
  return safe;
}

}  // namespace

HttpResponse page(const ModelCard& model, bool needs_key) {
  std::random_device random;
  const std::string nonce = format_text("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  const std::string html = format_text(
      "{1}<style nonce=\"{0}\">{2}</style><script type=\"module\" nonce=\"{0}\">const facts = {3};\n{4}{5}</script>",
      nonce, kIndexHtml, kStyleCss, facts(model, needs_key), kMarkdownJs, kChatJs);
  const std::string policy = format_text(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  return {200,
          "text/html; charset=utf-8",
          html,
          {{"Content-Security-Policy", policy}, {"Referrer-Policy", "same-origin"}, {"Cache-Control", "no-store"}}};
}

}  // namespace ridge::server
