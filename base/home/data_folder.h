// A daemon's data folder. Any number of daemons may share one, and it may hold a user's files too.
//
//   blobs/              the bytes of every blob, once
//   artifacts/          a server's cache of compiles
//   kernels/            its cache of kernels, and tuning.pb its tuned schedules, if it has no
//   tokens groups/ID/          blobs/, kernels/ and tuning.pb of one group. Its blobs are hard
//   links executors/ workers/ a scratch folder for each child process

#ifndef TENON_BASE_HOME_DATA_FOLDER_H_
#define TENON_BASE_HOME_DATA_FOLDER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "base/blobs/eviction.h"

namespace tenon {

// What follows the path of a data folder, or of a group's.
inline constexpr char kBlobsFolder[] = "/blobs";
inline constexpr char kKernelsFolder[] = "/kernels";
inline constexpr char kArtifactsFolder[] = "/artifacts";
inline constexpr char kJobDatabase[] = "/jobs.db";

// A name for a group that suits any file system and any bucket.
std::string GroupId(std::string_view group);

// Cheap to copy. The group with the empty name is that of a server with no tokens, and its folder
// is the data folder itself.
class DataFolder {
 public:
  // Makes the folder if it is missing. The first daemon to open it notes which files are not
  // Tenon's, and closes to other users those that are.
  static absl::StatusOr<DataFolder> Open(std::string path);

  const std::string& path() const { return path_; }
  std::string PathOf(std::string_view group) const;

  // It makes the group's folder if that is missing.
  absl::StatusOr<BlobFolder> BlobsOf(std::string_view group) const;

  // For a server that keeps its jobs: no other daemon will evict what this limit would keep.
  absl::Status Claim(const StoreLimit& limit) const;
  // The limit that a daemon with no claim must evict by, in place of its own.
  StoreLimit Yield(const StoreLimit& own) const;

  // As tenon::Evict, over the blobs and the caches of every group.
  int64_t Evict(const StoreLimit& limit, int64_t room = 0) const;

 private:
  explicit DataFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

// Changes when one of these folders is removed or replaced, provided that a process holds it open.
// A confined child does, and cannot reach the new one.
std::string IdentityOf(const std::vector<std::string>& folders);

}  // namespace tenon

#endif  // TENON_BASE_HOME_DATA_FOLDER_H_
