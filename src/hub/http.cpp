#include "hub/http.h"

#include <httplib.h>

#include <exception>
#include <utility>

#include "base/certificates.h"
#include "base/letter_case.h"
#include "base/network.h"
#include "base/printable.h"
#include "hub/ascii.h"
#include "hub/proxy.h"

namespace ridge::hub {
namespace {

constexpr const char* kUserAgent = "ridge";
constexpr int kMaxRedirects = 10;
constexpr time_t kConnectSeconds = 15;
constexpr time_t kSilenceSeconds = 60;

void use_proxy(httplib::Client& client, const Url& proxy) {
  const bool bracketed = proxy.host.starts_with('[');
  client.set_proxy(bracketed ? proxy.host.substr(1, proxy.host.size() - 2) : proxy.host, proxy.port);
  client.set_proxy_basic_auth(proxy.user, proxy.password);
}

// The system's answer is left in `trust`.
void check_certificates(httplib::Client& client, const Url& url, Trust& trust) {
  const TrustedCertificates trusted = trusted_certificates();
  if (trusted.ask_system == nullptr) return client.set_ca_cert_path(trusted.file, trusted.folder);
  client.enable_server_certificate_verification(false);  // or the handshake would fail before the system is asked
  client.set_session_verifier([&url, &trust, ask = trusted.ask_system](httplib::tls::session_t session) {
    const httplib::tls::cert_t chain = httplib::tls::get_peer_cert(session);
    trust = ask(chain, url.host);
    httplib::tls::free_cert(chain);
    return trust == Trust::Granted ? httplib::SSLVerifierResponse::CertificateAccepted
                                   : httplib::SSLVerifierResponse::CertificateRejected;
  });
}

// cpp-httplib decodes a query and encodes it again in its own way, which breaks a signature over it. So far the stream
// holds only the request line.
void restore_query(httplib::Stream& stream, std::string_view target) {
  auto* buffer = dynamic_cast<httplib::detail::BufferStream*>(&stream);
  const size_t query = target.find('?');
  if (buffer == nullptr || query == std::string_view::npos) return;
  std::string line = buffer->get_buffer();
  const size_t end = line.rfind(" HTTP/");
  const size_t start = std::min(line.find('?'), end);
  line.replace(start, end - start, target.substr(query));
  *buffer = {};
  buffer->write(line.data(), line.size());
}

void write_heads_for(httplib::Client& client, const Url& url) {
  client.set_header_writer([&url](httplib::Stream& stream, httplib::Headers& headers) {
    // cpp-httplib's own CONNECT request is the one without our user agent.
    if (const auto agent = headers.find("User-Agent"); agent != headers.end() && agent->second == kUserAgent) {
      restore_query(stream, url.target);
      // It would repeat the proxy's password inside the tunnel, to the far server.
      if (url.secure) headers.erase("Proxy-Authorization");
    }
    return httplib::detail::write_headers(stream, headers);
  });
}

[[noreturn]] void report(httplib::Error error, const Url& url, const std::optional<Url>& proxy) {
  const std::string peer = url.origin() + (proxy ? " through the proxy " + proxy->origin() : "");
  const TrustedCertificates trusted = trusted_certificates();
  const std::string certificates =
      trusted.ask_system != nullptr ? "Windows" : printable_path(trusted.file + trusted.folder);
  switch (error) {
    case httplib::Error::SSLLoadingCerts:
      throw InputError("cannot read certificates from {}; set SSL_CERT_FILE to a bundle of them", certificates);
    case httplib::Error::SSLServerVerification:
      throw InputError(
          "{} does not vouch for the certificate of {}; check the clock, or set SSL_CERT_FILE to your "
          "network's bundle",
          certificates, peer);
    case httplib::Error::SSLServerHostnameVerification:
      throw InputError(
          "{} shows the certificate of another host; check the address, and log in to the network if it "
          "asks for that",
          peer);
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
    case httplib::Error::ProxyConnection:
      throw UnreachableError("cannot reach {}; check the network and the proxy settings", peer);
    default:
      throw TransientError("the connection to {} broke ({}); try again, which resumes the download", peer,
                           httplib::to_string(error));
  }
}

httplib::Headers headers_for(const Request& request, const Url& url) {
  httplib::Headers headers{{"User-Agent", kUserAgent}, {"Accept-Encoding", "identity"}};
  if (!request.range.empty()) headers.emplace("Range", request.range);
  if (!request.json.empty()) headers.emplace("Content-Type", "application/json");
  if (!request.token.empty() && url.origin() == request.token_origin) {
    headers.emplace("Authorization", "Bearer " + request.token);
  }
  return headers;
}

Response send_once(const Request& request, const Url& url) {
  httplib::Client client(url.origin());
  Trust trust = Trust::Withheld;
  check_certificates(client, url, trust);
  client.set_connection_timeout(kConnectSeconds);
  client.set_read_timeout(kSilenceSeconds);
  client.set_path_encode(false);
  client.set_basic_auth(url.user, url.password);
  const std::optional<Url> proxy = request.avoids_proxy ? std::nullopt : proxy_for(url);
  if (proxy) use_proxy(client, *proxy);
  write_heads_for(client, url);

  Response response{.url = url};
  std::exception_ptr thrown;  // kept from unwinding through the library
  const auto guarded = [&](const auto& callback, const auto& argument) {
    try {
      if (callback) callback(argument);
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  };
  httplib::Request sent;
  sent.method = request.json.empty() ? "GET" : "POST";
  sent.path = url.target;
  sent.headers = headers_for(request, url);
  sent.body = request.json;
  sent.response_handler = [&](const httplib::Response& head) {
    response.status = head.status;
    for (const auto& [name, value] : head.headers) response.headers[lower_case(name)] = value;
    return response.succeeded() && guarded(request.on_start, response);
  };
  sent.content_receiver = [&](const char* data, size_t size, auto... /*progress*/) {
    return guarded(request.on_data, std::string_view(data, size));
  };
  const httplib::Result result = client.send(sent);

  if (thrown) std::rethrow_exception(thrown);
  if (response.status != 0 && (result || !response.succeeded())) return response;
  if (trust == Trust::OtherHost) report(httplib::Error::SSLServerHostnameVerification, url, proxy);
  if (!result) report(result.error(), url, proxy);
  // The handlers never see a proxy's answer to CONNECT, nor a response that cannot have a body.
  if (proxy && url.secure) {
    throw InputError("the proxy {} refuses to connect to {} (HTTP {}); check its user, password and rules",
                     proxy->origin(), url.origin(), result->status);
  }
  response.status = result->status;
  return response;
}

}  // namespace

std::string_view Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

Response http_send(const Request& request) {
  prepare_tls();
  const BrokenPipeGuard guard;
  Url url = request.url;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Response response = send_once(request, url);
    if (response.status / 100 != 3) return response;
    std::optional<Url> next = url.follow(response.header("location"));
    if (!next || (url.secure && !next->secure)) {
      throw Error("{} redirects to an address that is malformed or not encrypted; check HF_ENDPOINT", url.origin());
    }
    url = std::move(*next);
  }
  throw Error("{} redirects without end; check HF_ENDPOINT", request.url.origin());
}

}  // namespace ridge::hub
