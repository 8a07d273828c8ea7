#include "base/formats/artifact_file.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/formats/manifest.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

constexpr char kIndexEntry[] = "tenon";
constexpr std::string_view kIndexPrefix = "tenon artifact ";
constexpr int kFileVersion = 1;

std::string EntryOf(std::string_view digest) { return absl::StrCat("blobs/", digest); }

absl::StatusOr<std::string> ReadManifestDigest(const ZipReader& archive) {
  if (std::ranges::count(archive.Names(), kIndexEntry) == 0) {
    return InputError("the file is a zip archive, but not a Tenon artifact");
  }
  TENON_ASSIGN_OR_RETURN(const std::string index, archive.ReadWhole(kIndexEntry));
  const std::vector<std::string_view> lines = absl::StrSplit(index, '\n');
  int version = 0;
  if (absl::SimpleAtoi(absl::StripPrefix(lines[0], kIndexPrefix), &version) &&
      version > kFileVersion) {
    return Unsupported("the file has version ", version, ", and this Tenon reads up to version ",
                       kFileVersion, "; upgrade Tenon, or compile the model again");
  }
  if (version < 1 || lines.size() < 2 || !IsDigest(lines[1])) {
    return InputError("the file is corrupt: its index is malformed");
  }
  return std::string(lines[1]);
}

absl::Status Verify(const ZipReader& archive, const BlobId& blob) {
  Hasher hasher;
  int64_t size = 0;
  TENON_RETURN_IF_ERROR(archive.Read(EntryOf(blob.digest), [&](std::string_view piece) {
    hasher.Update(piece);
    size += std::ssize(piece);
    return absl::OkStatus();
  }));
  if (BlobId{hasher.Finish(), size} == blob) return absl::OkStatus();
  return InputError("the file is corrupt: blob ", blob.digest, " does not match its checksum");
}

absl::StatusOr<std::vector<BlobId>> ListBlobs(const BlobId& id, std::string_view manifest_bytes) {
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(manifest_bytes));
  std::vector<BlobId> blobs = BlobsOf(manifest);
  blobs.insert(blobs.begin(), id);
  return blobs;
}

}  // namespace

absl::StatusOr<ArtifactFile> ArtifactFile::Open(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  absl::StatusOr<ArtifactFile> artifact = Parse(file);
  if (!artifact.ok()) return Annotate(artifact.status(), path);
  return artifact;
}

absl::StatusOr<ArtifactFile> ArtifactFile::Parse(const MappedFile& file) {
  TENON_ASSIGN_OR_RETURN(ZipReader archive, ZipReader::Open(file.bytes()));
  TENON_ASSIGN_OR_RETURN(const std::string digest, ReadManifestDigest(archive));
  ArtifactFile artifact(file, std::move(archive));
  TENON_ASSIGN_OR_RETURN(artifact.manifest_, artifact.archive_.ReadWhole(EntryOf(digest)));
  TENON_ASSIGN_OR_RETURN(artifact.blobs_,
                         ListBlobs({digest, std::ssize(artifact.manifest_)}, artifact.manifest_));
  for (const BlobId& blob : artifact.blobs_) {
    TENON_RETURN_IF_ERROR(Verify(artifact.archive_, blob));
  }
  return artifact;
}

absl::StatusOr<MappedFile> ArtifactFile::Read(const BlobId& blob) const {
  if (std::ranges::count(blobs_, blob) == 0)
    return InputError("the artifact has no blob ", blob.digest);
  // A copy, since an entry may start at any byte.
  return MappedFile::InMemory(blob.size, [&](char* start) {
    size_t filled = 0;
    return archive_.Read(EntryOf(blob.digest), [&](std::string_view piece) {
      filled += piece.copy(start + filled, blob.size - filled);
      return absl::OkStatus();
    });
  });
}

absl::Status WriteArtifactFile(const std::string& path, const BlobId& id, const BlobFolder& blobs) {
  TENON_RETURN_IF_ERROR(CheckWritable(path));
  TENON_ASSIGN_OR_RETURN(const MappedFile manifest, blobs.Read(id));
  TENON_ASSIGN_OR_RETURN(const std::vector<BlobId> contents, ListBlobs(id, manifest.bytes()));

  const std::string index = absl::StrCat(kIndexPrefix, kFileVersion, "\n", id.digest, "\n");
  std::vector<ZipEntry> entries = {{kIndexEntry, {index}}};
  std::vector<MappedFile> mappings;
  for (const BlobId& blob : contents) {
    TENON_ASSIGN_OR_RETURN(mappings.emplace_back(), blobs.Read(blob));
    entries.push_back({EntryOf(blob.digest), {mappings.back().bytes()}});
  }
  return WriteZip(path, entries);
}

}  // namespace tenon
