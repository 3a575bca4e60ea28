#include "server/page/page.h"

#include <random>

#include "base/text_format.h"
#include "page_files.h"

namespace ridge::server {

HttpResponse page() {
  std::random_device random;
  const std::string nonce = format_text("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  const std::string html = format_text(
      R"({1}<style nonce="{0}">{2}</style><script nonce="{0}">{3}</script><script type="module" nonce="{0}">{4}</script>)",
      nonce, kPageHtml, kPageStyle, kPageLibraries, kPageScript);
  const std::string policy = format_text(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
      nonce);
  return {200,
          "text/html; charset=utf-8",
          html,
          {{"Content-Security-Policy", policy},
           {"Referrer-Policy", "same-origin"},
           {"X-DNS-Prefetch-Control", "off"},
           {"Cache-Control", "no-store"}}};
}

}  // namespace ridge::server
