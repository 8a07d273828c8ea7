#include "base/blob_folder.h"

#include <sys/stat.h>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "base/status.h"

namespace tenon {

absl::StatusOr<BlobFolder> BlobFolder::Open(std::string path) {
  TENON_RETURN_IF_ERROR(MakeFolders(path));
  return BlobFolder(std::move(path));
}

bool BlobFolder::Contains(const BlobId& id) const {
  struct stat info{};
  return IsDigest(id.digest) && stat(PathOf(id.digest).c_str(), &info) == 0 &&
         info.st_size == id.size;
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
  return file;
}

absl::StatusOr<BlobId> BlobFolder::Write(std::string_view bytes) const {
  BlobId id{Digest(bytes), std::ssize(bytes)};
  if (!Contains(id)) TENON_RETURN_IF_ERROR(WriteFile(PathOf(id.digest), bytes));
  return id;
}

std::string BlobFolder::PathOf(std::string_view digest) const {
  CHECK(IsDigest(digest));
  return absl::StrCat(path_, "/", digest);
}

}  // namespace tenon
