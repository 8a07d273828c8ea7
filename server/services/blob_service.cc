#include <string>

#include "base/rpc/channel.h"
#include "base/status.h"
#include "server/blobs/blob_store.h"
#include "server/held_blobs.h"
#include "server/services/gate.h"
#include "server/services/services.h"
#include "tenon/v1/blob_service.grpc.pb.h"

namespace tenon {
namespace {

class BlobService final : public v1::Blobs::Service {
 public:
  BlobService(Gate& gate, BlobStore& blobs) : gate_(gate), blobs_(blobs) {}

  grpc::Status FindMissing(grpc::ServerContext* context, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    return ToGrpc(Search(*context, *request, *response));
  }

  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* /*response*/) override {
    return ToGrpc(Receive(*context, *stream));
  }

  grpc::Status Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    return ToGrpc(Send(*context, request->blob(), *stream));
  }

 private:
  // Gives the group whose blobs the caller has. A runner serves every group.
  absl::StatusOr<std::string> Admit(const grpc::ServerContext& call, bool only_reads = false) {
    TENON_ASSIGN_OR_RETURN(const Caller caller, gate_.Admit(call, {kClientRole, kRunnerRole}));
    const bool has_all = caller.role == kRunnerRole || (caller.role == kAdminRole && only_reads);
    return has_all ? kAllBlobs : caller.group;
  }

  absl::Status Readmit(const grpc::ServerContext& call) {
    return gate_.Readmit(call, {kClientRole, kRunnerRole});
  }

  absl::Status Search(const grpc::ServerContext& call, const v1::FindMissingRequest& request,
                      v1::FindMissingResponse& response) {
    TENON_ASSIGN_OR_RETURN(const std::string group, Admit(call));
    for (const v1::BlobRef& blob : request.blobs()) {
      TENON_ASSIGN_OR_RETURN(const BlobId id, CheckedBlobId(blob));
      TENON_ASSIGN_OR_RETURN(const bool is_held, blobs_.Has(id, group));
      if (!is_held) *response.add_missing() = blob;
    }
    return absl::OkStatus();
  }

  absl::Status Receive(const grpc::ServerContext& call,
                       grpc::ServerReader<v1::UploadRequest>& stream) {
    TENON_ASSIGN_OR_RETURN(const std::string group, Admit(call));
    v1::UploadRequest chunk;
    if (!stream.Read(&chunk) || !chunk.has_blob())
      return InputError("an upload's first message must name the blob");
    TENON_ASSIGN_OR_RETURN(const BlobId id, CheckedBlobId(chunk.blob()));
    return blobs_.Receive(id, group, [&](ByteSink keep) -> absl::Status {
      do {
        TENON_RETURN_IF_ERROR(Readmit(call));
        TENON_RETURN_IF_ERROR(keep(chunk.data()));
      } while (stream.Read(&chunk));
      return absl::OkStatus();
    });
  }

  absl::Status Send(const grpc::ServerContext& call, const v1::BlobRef& blob,
                    grpc::ServerWriter<v1::DownloadResponse>& stream) {
    TENON_ASSIGN_OR_RETURN(const std::string group, Admit(call, /*only_reads=*/true));
    TENON_ASSIGN_OR_RETURN(const BlobId id, CheckedBlobId(blob));
    v1::DownloadResponse chunk;
    return blobs_.Send(id, group, [&](std::string_view bytes) -> absl::Status {
      TENON_RETURN_IF_ERROR(Readmit(call));
      chunk.set_data(bytes);
      return stream.Write(chunk) ? absl::OkStatus() : absl::CancelledError();
    });
  }

  Gate& gate_;
  BlobStore& blobs_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBlobService(Gate& gate, BlobStore& blobs) {
  return std::make_unique<BlobService>(gate, blobs);
}

}  // namespace tenon
