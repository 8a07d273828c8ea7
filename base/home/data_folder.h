// A daemon's data folder. Any number of daemons may share one, and it may hold a user's files too.
//
// - blobs/ has the bytes of every blob, once.
// - artifacts/ is a server's cache of compiles.
// - kernels/ is its cache of kernels, and tuning.pb its tuned schedules, if it has no tokens.
// - groups/ID/ has the blobs/, kernels/ and tuning.pb of one group. Its blobs are hard links.
// - .tenon-baselines/ lists the blobs of each artifact that is kept from eviction.
// - executors/ and workers/ have a scratch folder for each child process.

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
inline constexpr char kPreparedFolder[] = "/prepared";
inline constexpr char kJobDatabase[] = "/jobs.db";

// A name for a group that suits any file system and any bucket.
std::string GroupId(std::string_view group);

// Cheap to copy. The group with the empty name is that of a server with no tokens, and its folder
// is the data folder itself.
class DataFolder {
 public:
  // Makes the folder if it is missing. The first daemon to open it notes which files are not
  // Tenon's, and makes Tenon's own private.
  static absl::StatusOr<DataFolder> Open(std::string path);

  const std::string& path() const { return path_; }
  std::string PathOf(std::string_view group) const;

  // It makes the group's folder if that is missing.
  absl::StatusOr<BlobFolder> BlobsOf(std::string_view group) const;

  // Records the limit of a server that keeps its jobs, so that no other daemon of this folder
  // evicts what that limit would keep.
  absl::Status PublishLimit(const StoreLimit& limit) const;
  // The limit by which any other daemon must evict: the larger of its own and the published one.
  StoreLimit EffectiveLimit(const StoreLimit& own) const;

  // Has Evict keep an artifact's blobs for the next 30 days. `blobs` starts with its manifest.
  absl::Status KeepAsBaseline(const std::vector<BlobId>& blobs) const;

  // As tenon::Evict, over the blobs and the caches of every group.
  int64_t Evict(const StoreLimit& limit, int64_t room = 0) const;

 private:
  explicit DataFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

// A string that changes when one of these folders is removed or replaced, provided that a process
// holds the old folder open. A confined child holds its folders open, and cannot reach new ones.
std::string IdentityOf(const std::vector<std::string>& folders);

}  // namespace tenon

#endif  // TENON_BASE_HOME_DATA_FOLDER_H_
