#include "client/session.h"

#include <utility>

#include "base/rpc/channel.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "grpcpp/channel.h"
#include "tenon/v1/session_service.grpc.pb.h"

namespace tenon {

struct Session::Stream {
  explicit Stream(const std::shared_ptr<grpc::Channel>& channel)
      : calls(v1::Sessions::Stub(channel).Open(&context)) {}

  grpc::ClientContext context;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::SessionRequest, v1::SessionReply>> calls;
};

Session::Session(Client client, const std::shared_ptr<grpc::Channel>& channel)
    : client_(std::move(client)), stream_(std::make_unique<Stream>(channel)) {}

Session::~Session() {
  if (!end_.ok()) return;
  stream_->calls->WritesDone();
  stream_->calls->Finish();
}

absl::StatusOr<std::unique_ptr<Session>> Session::Open(
    const Client& client, const std::shared_ptr<grpc::Channel>& channel, const v1::JobSpec& spec) {
  std::unique_ptr<Session> session(new Session(client, channel));
  v1::SessionRequest request;
  *request.mutable_open() = spec;
  TENON_ASSIGN_OR_RETURN(const v1::SessionReply reply, session->Ask(request));
  session->job_ = reply.job();
  session->runner_ = reply.placement().runner();
  return session;
}

absl::StatusOr<std::vector<NamedTensor>> Session::Run(const std::vector<NamedTensor>& inputs) {
  v1::SessionRequest request;
  std::vector<LocalBlob> blobs;
  AddTensors(inputs, *request.mutable_call()->mutable_inputs(), blobs);
  if (!blobs.empty() && end_.ok()) TENON_RETURN_IF_ERROR(client_.Push(blobs));
  TENON_ASSIGN_OR_RETURN(const v1::SessionReply reply, Ask(request));
  return client_.FetchTensors(reply.tensors());
}

absl::StatusOr<std::vector<NamedTensor>> Session::State() {
  v1::SessionRequest request;
  request.mutable_read_state();
  TENON_ASSIGN_OR_RETURN(const v1::SessionReply reply, Ask(request));
  return client_.FetchTensors(reply.tensors());
}

absl::Status Session::Reset() {
  v1::SessionRequest request;
  request.mutable_reset();
  return Ask(request).status();
}

absl::StatusOr<v1::SessionReply> Session::Ask(const v1::SessionRequest& request) {
  TENON_RETURN_IF_ERROR(end_);
  v1::SessionReply reply;
  if (stream_->calls->Write(request) && stream_->calls->Read(&reply)) {
    if (reply.has_error()) return FromProto(reply.error());
    return reply;
  }
  end_ = FromGrpc(stream_->calls->Finish());
  if (end_.ok() || absl::IsUnavailable(end_) || absl::IsCancelled(end_)) {
    end_ = absl::UnavailableError(absl::StrCat("lost the server at ", client_.server(),
                                               ", and the session with it: ", end_.message()));
  }
  return end_;
}

}  // namespace tenon
