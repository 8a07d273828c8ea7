#include "server/compile/artifact_cache.h"

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "base/blobs/fingerprint.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/system/build_id.h"
#include "base/system/file.h"
#include "server/held_blobs.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

// An entry is the digest of the rest, and then a v1::CompileResult.

namespace tenon {
namespace {

bool Parse(std::string_view entry, v1::CompileResult& result) {
  constexpr size_t kDigestBytes = 64;
  const std::string_view rest = entry.substr(std::min(kDigestBytes, entry.size()));
  return entry.starts_with(Digest(rest)) && result.ParseFromString(rest);
}

}  // namespace

std::string ArtifactCache::KeyOf(const v1::CompileSpec& spec, const std::string& group) {
  return spec.no_cache() ? "" : Digest(BuildId() + Fingerprint(spec) + group);
}

std::optional<v1::CompileResult> ArtifactCache::Find(const std::string& key,
                                                     const BlobFolder& blobs) const {
  if (key.empty()) return std::nullopt;
  const absl::Time start = absl::Now();
  const absl::StatusOr<MappedFile> entry = MappedFile::Open(absl::StrCat(folder_, "/", key));
  v1::CompileResult result;
  const bool usable = entry.ok() && Parse(entry->bytes(), result) &&
                      ReadArtifact(result.artifact(), blobs).ok() &&
                      (!result.has_emitted() || blobs.Contains(FromProto(result.emitted())));
  if (!usable) return std::nullopt;
  result.set_kernels_compiled(0);
  result.set_compile_ms(absl::ToDoubleMilliseconds(absl::Now() - start));
  return result;
}

void ArtifactCache::Keep(const std::string& key, const v1::CompileResult& result) const {
  if (key.empty()) return;
  const std::string bytes = result.SerializeAsString();
  absl::Status status = MakePrivateFolder(folder_);
  if (status.ok()) status = WriteFile(absl::StrCat(folder_, "/", key), Digest(bytes) + bytes);
  LOG_IF(WARNING, !status.ok()) << "cannot cache an artifact: " << status.message();
}

}  // namespace tenon
