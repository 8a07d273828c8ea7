#include "server/http/http_server.h"

#include <httplib.h>

#include "absl/strings/strip.h"
#include "server/http/metrics.h"
#include "server/http/page_access.h"
#include "server/scheduler/scheduler.h"
#include "server/status_page/html.h"
#include "server/status_page/pages.h"

namespace tenon {
namespace {

using httplib::Request;
using httplib::Response;

// A browser holds up to six connections, each of which takes a thread while it is open.
constexpr size_t kThreads = 16;
constexpr time_t kIdleSeconds = 1;

constexpr char kHtml[] = "text/html; charset=utf-8";

void Refuse(const absl::Status& status, Response& response) {
  switch (status.code()) {
    case absl::StatusCode::kUnauthenticated:
      response.status = httplib::Unauthorized_401;
      response.set_header("WWW-Authenticate", R"(Basic realm="Tenon")");
      break;
    case absl::StatusCode::kPermissionDenied:
      response.status = httplib::Forbidden_403;
      break;
    case absl::StatusCode::kNotFound:
      response.status = httplib::NotFound_404;
      break;
    default:
      response.status = httplib::ServiceUnavailable_503;
  }
  const status_page::Html message =
      status_page::Tag("pre", {{"class", "error"}}, std::string(status.message()));
  response.set_content(Document(httplib::status_message(response.status), message), kHtml);
}

void AddStatusPage(httplib::Server& server, const HttpSources& sources, bool is_encrypted) {
  using Page = std::function<absl::StatusOr<std::string>(const Request&, const JobView&)>;
  const auto add = [&](const char* path, const char* type, const Page& page) {
    server.Get(path, [=](const Request& request, Response& response) {
      const absl::StatusOr<Caller> caller =
          AdmitPageRequest({{request.remote_addr, request.remote_port},
                            {request.local_addr, request.local_port},
                            is_encrypted,
                            request.get_header_value("Host"),
                            request.get_header_value("Authorization")},
                           sources.gate);
      absl::StatusOr<std::string> content =
          caller.ok() ? page(request, {sources.store, caller->view()}) : caller.status();
      content.ok() ? response.set_content(*std::move(content), type)
                   : Refuse(content.status(), response);
    });
  };
  BlobStore& blobs = sources.blobs;
  Scheduler& scheduler = sources.scheduler;
  add("/", kHtml, [&](const Request&, const JobView& store) {
    return status_page::FarmPage(store, store.Redact(scheduler.ListRunners()));
  });
  add("/jobs", kHtml, [&](const Request& request, const JobView& store) {
    return status_page::JobsPage(store, request.get_param_value("q"),
                                 request.get_param_value("before"));
  });
  add("/job", kHtml, [&](const Request& request, const JobView& store) {
    return status_page::JobPage(store, blobs, request.get_param_value("id"));
  });
  add("/model", kHtml, [&](const Request& request, const JobView& store) {
    return status_page::ModelPage(store, request.get_param_value("name"));
  });
  add("/placement.svg", "image/svg+xml", [&](const Request& request, const JobView& store) {
    return status_page::PlacementOf(store, blobs, request.get_param_value("id"));
  });
  server.Get("/style.css", [](const Request&, Response& response) {
    response.set_content(status_page::kStyle, "text/css");
  });
}

void AddMonitoring(httplib::Server& server, const HttpSources& sources) {
  server.Get("/metrics", [sources](const Request&, Response& response) {
    response.set_content(Metrics(sources.scheduler, sources.blobs), "text/plain; version=0.0.4");
  });
  server.Get("/healthz", [sources](const Request&, Response& response) {
    const absl::Status status = sources.health();
    response.status = status.ok() ? httplib::OK_200 : httplib::ServiceUnavailable_503;
    response.set_content(absl::StrCat(status.ok() ? "ok" : status.message(), "\n"), "text/plain");
  });
}

// httplib itself would send only the first of the certificates.
bool UseIdentity(const TlsIdentity& tls, SSL_CTX* context) {
  if (!httplib::tls::set_server_cert_pem(context, tls.certificates.c_str(), tls.key.c_str(),
                                         nullptr))
    return false;
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(
      BIO_new_mem_buf(tls.certificates.c_str(), -1), BIO_free);
  const auto next = [&] { return PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr); };
  X509_free(next());
  while (X509* issuer = next()) SSL_CTX_add0_chain_cert(context, issuer);
  ERR_clear_error();  // The end of the text is one.
  return true;
}

std::unique_ptr<httplib::Server> MakeServer(const TlsIdentity* tls) {
  const auto set_up = [tls](void* context) {
    return UseIdentity(*tls, static_cast<SSL_CTX*>(context));
  };
  std::unique_ptr<httplib::Server> server = tls == nullptr
                                                ? std::make_unique<httplib::Server>()
                                                : std::make_unique<httplib::SSLServer>(set_up);
  server->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server->set_payload_max_length(0);
  server->set_keep_alive_max_count(1);
  server->set_keep_alive_timeout(kIdleSeconds);
  // By default a second server would share the port in silence.
  server->set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  // Even if some text were not escaped, the browser would run none of it.
  server->set_default_headers({
      {"Content-Security-Policy",
       "default-src 'none'; style-src 'self'; img-src 'self' data:; form-action 'self'; base-uri "
       "'none'; frame-ancestors 'none'"},
      {"X-Content-Type-Options", "nosniff"},
      {"Cache-Control", "no-store"},
  });
  return server;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port,
                                                              const TlsIdentity* tls,
                                                              const HttpSources& sources) {
  std::unique_ptr<HttpServer> started(new HttpServer);
  started->server_ = MakeServer(tls);
  httplib::Server& server = *started->server_;
  AddStatusPage(server, sources, /*is_encrypted=*/tls != nullptr);
  AddMonitoring(server, sources);

  const std::string scheme = tls == nullptr ? "http" : "https";
  const std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const int bound =
      port == 0 ? server.bind_to_any_port(bare) : (server.bind_to_port(bare, port) ? port : -1);
  if (bound < 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve --", scheme, " on ", host, ":", port, ": ",
                     server.is_valid() ? "the port is in use, or the host is not this machine"
                                       : "the certificate and the key are no pair in PEM"));
  }
  started->url_ = absl::StrCat(scheme, "://", host, ":", bound);
  started->thread_ = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
  return started;
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace tenon
