#include "base/blobs/blob_links.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"

namespace tenon {

bool IsLinked(const BlobFolder& from, const BlobFolder& to, const BlobId& id) {
  std::error_code ignored;
  return std::filesystem::equivalent(from.PathOf(id.digest), to.PathOf(id.digest), ignored);
}

absl::Status Link(const BlobFolder& from, const BlobFolder& to, const BlobId& id, bool sync) {
  if (from.path() == to.path() || IsLinked(from, to, id)) return absl::OkStatus();
  const auto failure = [&] {
    const int error = errno;
    return absl::ErrnoToStatus(error,
                               absl::StrCat("cannot link blob ", id.digest, " into ", to.path()));
  };
  thread_local absl::BitGen random;
  const std::string source = from.PathOf(id.digest);
  const std::string pending = absl::StrCat(
      to.path(), "/.pending-", absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
  // A rename leaves both names, if another thread has just linked the same file.
  const absl::Cleanup remover = [&] { unlink(pending.c_str()); };
  if (chmod(source.c_str(), S_IRUSR) != 0 || link(source.c_str(), pending.c_str()) != 0 ||
      rename(pending.c_str(), to.PathOf(id.digest).c_str()) != 0)
    return failure();
  if (!sync) return absl::OkStatus();
  const int folder = open(to.path().c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup closer = [folder] { close(folder); };
  return folder >= 0 && fsync(folder) == 0 ? absl::OkStatus() : failure();
}

}  // namespace tenon
