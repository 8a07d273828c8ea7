// Calls of a model whose state stays on a runner.
//
//   TENON_ASSIGN_OR_RETURN(const auto session,
//                          client->OpenSession(model, {.compile = {.state = {{"new_h", "h"}}}}));
//   TENON_ASSIGN_OR_RETURN(const auto outputs, session->Run({{"x", x}}));

#ifndef TENON_CLIENT_SESSION_H_
#define TENON_CLIENT_SESSION_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "client/client.h"

namespace tenon {

namespace v1 {
class SessionReply;
class SessionRequest;
}  // namespace v1

// It serves one thread at a time, and ends when it is destroyed.
//
// After an input error it goes on, with the state that it had. Once it has lost its runner or its
// server, or has been idle for too long, every call gives that error: nothing is tried again.
class Session {
 public:
  ~Session();

  const std::string& job() const { return job_; }
  const std::string& runner() const { return runner_; }

  // The outputs that are not state. A state that is among the inputs replaces the session's.
  absl::StatusOr<std::vector<NamedTensor>> Run(const std::vector<NamedTensor>& inputs);
  // By the names of its inputs, so that another session's first call can take it. Nothing at first.
  absl::StatusOr<std::vector<NamedTensor>> State();
  absl::Status Reset();

 private:
  friend class Client;
  struct Stream;

  static absl::StatusOr<std::unique_ptr<Session>> Open(
      const Client& client, const std::shared_ptr<grpc::Channel>& channel, const v1::JobSpec& spec);
  Session(Client client, const std::shared_ptr<grpc::Channel>& channel);

  absl::StatusOr<v1::SessionReply> Ask(const v1::SessionRequest& request);

  const Client client_;
  const std::unique_ptr<Stream> stream_;
  std::string job_;
  std::string runner_;
  absl::Status end_;  // Why it has ended, if it has.
};

}  // namespace tenon

#endif  // TENON_CLIENT_SESSION_H_
