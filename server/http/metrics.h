#ifndef TENON_SERVER_HTTP_METRICS_H_
#define TENON_SERVER_HTTP_METRICS_H_

#include <string>

namespace tenon {

class BlobStore;
class Scheduler;

// This server's, in Prometheus's text format.
std::string Metrics(Scheduler& scheduler, const BlobStore& blobs);

}  // namespace tenon

#endif  // TENON_SERVER_HTTP_METRICS_H_
