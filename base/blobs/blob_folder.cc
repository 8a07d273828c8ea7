#include "base/blobs/blob_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr absl::Duration kUseResolution = absl::Milliseconds(20);

absl::Status Corrupt(const BlobId& id) {
  return absl::DataLossError(absl::StrCat("blob ", id.digest, " is corrupt"));
}

// The file's first `id.size` bytes.
absl::StatusOr<MappedFile> CopyOf(const std::string& path, const BlobId& id) {
  return MappedFile::InMemory(id.size, [&](char* start) {
    std::ifstream file(path, std::ios::binary);
    return file.read(start, id.size) ? absl::OkStatus() : Corrupt(id);
  });
}

}  // namespace

absl::StatusOr<BlobFolder> BlobFolder::Open(std::string path) {
  TENON_RETURN_IF_ERROR(MakePrivateFolder(path));
  return BlobFolder(std::move(path));
}

BlobFolder BlobFolder::Copying() const {
  BlobFolder folder = *this;
  folder.copies_ = true;
  return folder;
}

bool BlobFolder::Contains(const BlobId& id) const {
  if (!IsDigest(id.digest)) return false;
  const std::string path = PathOf(id.digest);
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || info.st_size != id.size) return false;
  const timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
  if (absl::AbsDuration(absl::Now() - absl::TimeFromTimespec(info.st_atim)) > kUseResolution)
    utimensat(AT_FDCWD, path.c_str(), times, 0);
  return true;
}

absl::StatusOr<MappedFile> BlobFolder::Read(const BlobId& id) const {
  if (!IsDigest(id.digest)) {
    return InputError("\"", absl::CHexEscape(id.digest), "\" is not a SHA-256 digest");
  }
  absl::StatusOr<MappedFile> file = MappedFile::Open(PathOf(id.digest));
  if (absl::IsNotFound(file.status())) {
    return absl::NotFoundError(absl::StrCat("there is no blob ", id.digest));
  }
  if (file.ok() && std::ssize(file->bytes()) != id.size) {
    return absl::DataLossError(
        absl::StrCat("blob ", id.digest, " has ", file->bytes().size(), " bytes, not ", id.size));
  }
  if (file.ok() && copies_) file = CopyOf(PathOf(id.digest), id);
  if (file.ok() && Digest(file->bytes()) != id.digest) return Corrupt(id);
  return file;
}

absl::StatusOr<BlobId> BlobFolder::Write(std::string_view bytes) const {
  BlobId id{Digest(bytes), std::ssize(bytes)};
  // A file that is already there may be corrupt, so it is compared before it is kept.
  std::string_view rest = bytes;
  const auto match = [&](std::string_view piece) {
    return absl::ConsumePrefix(&rest, piece) ? absl::OkStatus() : absl::DataLossError("");
  };
  if (Contains(id) && ReadInPieces(PathOf(id.digest), match).ok()) return id;
  TENON_RETURN_IF_ERROR(WriteFile(PathOf(id.digest), bytes));
  return id;
}

std::string BlobFolder::PathOf(std::string_view digest) const {
  CHECK(IsDigest(digest));
  return absl::StrCat(path_, "/", digest);
}

}  // namespace tenon
