#include <algorithm>
#include <fstream>
#include <string>

#include "base/blob_folder.h"
#include "base/file.h"
#include "base/rpc/channel.h"
#include "base/rpc/protocol.h"
#include "base/status.h"
#include "server/held_blobs.h"
#include "server/services/services.h"
#include "tenon/v1/blob_service.grpc.pb.h"

namespace tenon {
namespace {

class BlobService final : public v1::Blobs::Service {
 public:
  explicit BlobService(const BlobFolder& blobs) : blobs_(blobs) {}

  grpc::Status FindMissing(grpc::ServerContext* /*context*/, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    for (const v1::BlobRef& blob : request->blobs()) {
      const absl::StatusOr<BlobId> id = CheckedBlobId(blob);
      if (!id.ok()) return ToGrpc(id.status());
      if (!blobs_.Contains(*id)) *response->add_missing() = blob;
    }
    return grpc::Status::OK;
  }

  grpc::Status Upload(grpc::ServerContext* /*context*/,
                      grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* /*response*/) override {
    return ToGrpc(Receive(*stream));
  }

  grpc::Status Download(grpc::ServerContext* /*context*/, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    return ToGrpc(Send(request->blob(), *stream));
  }

 private:
  absl::Status Receive(grpc::ServerReader<v1::UploadRequest>& stream) const {
    v1::UploadRequest chunk;
    if (!stream.Read(&chunk) || !chunk.has_blob()) {
      return InputError("an upload's first message must name the blob");
    }
    TENON_ASSIGN_OR_RETURN(const BlobId id, CheckedBlobId(chunk.blob()));
    TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::Create(blobs_.path()));

    Hasher hasher;
    int64_t size = 0;
    do {
      size += std::ssize(chunk.data());
      hasher.Update(chunk.data());
      TENON_RETURN_IF_ERROR(file->Append(chunk.data()));
    } while (size <= id.size && stream.Read(&chunk));

    const BlobId received{hasher.Finish(), size};
    if (received != id) {
      return absl::DataLossError(absl::StrCat("the upload of blob ", id.digest, " of ", id.size,
                                              " bytes brought ", received.size,
                                              " bytes with the digest ", received.digest));
    }
    return file->Commit(blobs_.PathOf(id.digest));
  }

  absl::Status Send(const v1::BlobRef& blob,
                    grpc::ServerWriter<v1::DownloadResponse>& stream) const {
    TENON_ASSIGN_OR_RETURN(const BlobId id, CheckedBlobId(blob));
    if (!blobs_.Contains(id)) {
      return absl::NotFoundError(
          absl::StrCat("the server has no blob ", id.digest, " of ", id.size, " bytes"));
    }
    // Read rather than mapped, so that resident memory does not grow with the blob.
    std::ifstream file(blobs_.PathOf(id.digest), std::ios::binary);
    v1::DownloadResponse chunk;
    std::string& data = *chunk.mutable_data();
    for (size_t left = id.size; left > 0; left -= data.size()) {
      data.resize(std::min(left, kBlobChunkBytes));
      if (!file.read(data.data(), std::ssize(data))) {
        return absl::DataLossError(absl::StrCat("the server cannot read blob ", id.digest));
      }
      if (!stream.Write(chunk)) return absl::CancelledError();
    }
    return absl::OkStatus();
  }

  const BlobFolder& blobs_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBlobService(const BlobFolder& blobs) {
  return std::make_unique<BlobService>(blobs);
}

}  // namespace tenon
