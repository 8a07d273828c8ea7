#ifndef TENON_RUNNER_EXECUTOR_SESSIONS_H_
#define TENON_RUNNER_EXECUTOR_SESSIONS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "runner/vm/model.h"
#include "tenon/v1/session_service.pb.h"

namespace tenon::runner {

// One loaded model, and the state of each session that calls it.
class Sessions {
 public:
  // The folders are as for an Executor, and must outlive this.
  Sessions(Model model, const BlobFolder& blobs, const BlobFolder& outbox)
      : model_(std::move(model)), blobs_(blobs), outbox_(outbox) {}

  Model& model() { return model_; }

  void Open(const std::string& session) { states_[session]; }
  // Frees its memory. It ignores one that is not open.
  void Close(const std::string& session);

  // An error that the session can survive is in the reply.
  absl::StatusOr<v1::SessionReply> Answer(const std::string& session,
                                          const v1::SessionRequest& request);

 private:
  absl::Status Call(const v1::SessionRequest::Call& call, State& state, v1::SessionReply& reply);
  absl::Status Read(const State& state, v1::SessionReply& reply);

  Model model_;
  const BlobFolder& blobs_;
  const BlobFolder& outbox_;
  std::map<std::string, State> states_;  // After the model, which must outlive them.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_SESSIONS_H_
