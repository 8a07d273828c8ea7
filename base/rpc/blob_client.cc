#include "base/rpc/blob_client.h"

#include <algorithm>

#include "base/formats/tensor_proto.h"
#include "base/rpc/channel.h"
#include "base/status.h"
#include "base/system/file.h"
#include "grpcpp/channel.h"
#include "tenon/v1/blob_service.grpc.pb.h"

namespace tenon {
namespace {

// Keeps a FindMissingRequest under 1 MiB.
constexpr size_t kIdsPerRequest = 10'000;

}  // namespace

absl::StatusOr<std::vector<BlobId>> BlobClient::FindMissing(std::span<const BlobId> ids) const {
  std::vector<BlobId> missing;
  while (!ids.empty()) {
    const auto batch = ids.first(std::min(ids.size(), kIdsPerRequest));
    ids = ids.subspan(batch.size());
    v1::FindMissingRequest request;
    for (const BlobId& id : batch) *request.add_blobs() = ToProto(id);

    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(deadline_));
    v1::FindMissingResponse response;
    TENON_RETURN_IF_ERROR(
        FromGrpc(v1::Blobs::Stub(channel_).FindMissing(&context, request, &response)));
    for (const v1::BlobRef& blob : response.missing()) missing.push_back(FromProto(blob));
  }
  return missing;
}

absl::Status BlobClient::Stream(const BlobId& id,
                                absl::FunctionRef<absl::Status(ByteSink)> source) const {
  v1::Blobs::Stub stub(channel_);
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline_));
  v1::UploadResponse response;
  const auto stream = stub.Upload(&context, &response);

  v1::UploadRequest chunk;
  *chunk.mutable_blob() = ToProto(id);
  bool is_open = stream->Write(chunk);
  chunk.clear_blob();
  const absl::Status read = source([&](std::string_view bytes) {
    chunk.set_data(bytes);
    is_open = is_open && stream->Write(chunk);
    return is_open ? absl::OkStatus() : absl::CancelledError();  // Finish gives the reason.
  });
  stream->WritesDone();
  const absl::Status answer = FromGrpc(stream->Finish());
  return is_open && !read.ok() ? read : answer;
}

absl::Status BlobClient::Upload(const BlobId& id, std::string_view bytes) const {
  return Stream(id, [&](ByteSink send) -> absl::Status {
    for (size_t start = 0; start < bytes.size(); start += kBlobChunkBytes)
      TENON_RETURN_IF_ERROR(send(bytes.substr(start, kBlobChunkBytes)));
    return absl::OkStatus();
  });
}

absl::Status BlobClient::Push(std::span<const BlobId> ids, const BlobFolder& folder) const {
  TENON_ASSIGN_OR_RETURN(const std::vector<BlobId> missing, FindMissing(ids));
  for (const BlobId& id : missing) {
    if (!folder.Contains(id))
      return absl::NotFoundError(absl::StrCat("there is no blob ", id.digest));
    TENON_RETURN_IF_ERROR(
        Stream(id, [&](ByteSink send) { return ReadInPieces(folder.PathOf(id.digest), send); }));
  }
  return absl::OkStatus();
}

absl::Status BlobClient::Download(const BlobId& id, ByteSink sink) const {
  v1::Blobs::Stub stub(channel_);
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(deadline_));
  v1::DownloadRequest request;
  *request.mutable_blob() = ToProto(id);
  const auto stream = stub.Download(&context, request);

  Hasher hasher;
  absl::Status status;
  for (v1::DownloadResponse chunk; status.ok() && stream->Read(&chunk);) {
    hasher.Update(chunk.data());
    status = sink(chunk.data());
  }
  if (!status.ok()) context.TryCancel();
  status.Update(FromGrpc(stream->Finish()));
  if (status.ok() && hasher.Finish() != id.digest) {
    return absl::DataLossError(
        absl::StrCat("the server's copy of blob ", id.digest, " is corrupt"));
  }
  return status;
}

absl::StatusOr<std::string> BlobClient::Get(const BlobId& id) const {
  std::string bytes;
  TENON_RETURN_IF_ERROR(Download(id, [&](std::string_view chunk) {
    bytes += chunk;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status BlobClient::Pull(std::span<const BlobId> ids, const BlobFolder& folder) const {
  for (const BlobId& id : ids) {
    if (folder.Contains(id)) continue;
    TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::Create(folder.path()));
    TENON_RETURN_IF_ERROR(
        Download(id, [&](std::string_view chunk) { return file->Append(chunk); }));
    TENON_RETURN_IF_ERROR(file->Commit(folder.PathOf(id.digest)));
  }
  return absl::OkStatus();
}

}  // namespace tenon
