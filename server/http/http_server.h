#ifndef TENON_SERVER_HTTP_HTTP_SERVER_H_
#define TENON_SERVER_HTTP_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace tenon {

class BlobStore;
class Gate;
class JobStore;
class Scheduler;

// What the pages are made from. All of it must outlast the HttpServer.
struct HttpSources {
  Gate& gate;
  Scheduler& scheduler;
  JobStore& store;
  BlobStore& blobs;
  // Says why the server should get no calls, if it should not.
  std::function<absl::Status()> health;
};

// In PEM.
struct TlsIdentity {
  std::string key;
  std::string certificates;
};

// Serves the status page to those whom AdmitVisit admits, and /metrics and /healthz to anyone,
// until it is destroyed.
class HttpServer {
 public:
  // Port 0 picks a free one. With no `tls`, it speaks plain HTTP.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& host, int port,
                                                           const TlsIdentity* tls,
                                                           const HttpSources& sources);
  ~HttpServer();

  // With no path.
  const std::string& url() const { return url_; }

 private:
  HttpServer() = default;

  std::unique_ptr<httplib::Server> server_;
  std::string url_;
  std::jthread thread_;
};

}  // namespace tenon

#endif  // TENON_SERVER_HTTP_HTTP_SERVER_H_
