// The gRPC services of proto/tenon/v1. What they are given must outlast them.
//
// Calls that end by themselves are synchronous. Streams that stay open for as long as a job or a
// runner does use the callback API, and so hold no thread.

#ifndef TENON_SERVER_SERVICES_SERVICES_H_
#define TENON_SERVER_SERVICES_SERVICES_H_

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace tenon {

namespace v1 {
class ServerDescription;
}  // namespace v1

class BlobStore;
class Gate;
class Journal;
class Scheduler;
class TunedSchedules;

// Each call must pass the gate, and a stream must pass it again for each message.
std::unique_ptr<grpc::Service> MakeBlobService(Gate& gate, BlobStore& blobs);
std::unique_ptr<grpc::Service> MakeJobService(Gate& gate, Scheduler& scheduler, Journal& journal,
                                              const TunedSchedules& schedules,
                                              v1::ServerDescription description);
std::unique_ptr<grpc::Service> MakeRunnerService(Gate& gate, Scheduler& scheduler);
std::unique_ptr<grpc::Service> MakeSessionService(Gate& gate, Scheduler& scheduler);

}  // namespace tenon

#endif  // TENON_SERVER_SERVICES_SERVICES_H_
