#include "base/home/data_folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "base/blobs/digest.h"
#include "base/status.h"
#include "base/system/file.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr char kGroupsFolder[] = "/groups";
constexpr size_t kGroupIdDigits = 32;

// Lists the files that are named like Tenon's and are not, such as those of another tool that names
// blobs by their SHA-256. Each line is a path within the data folder.
constexpr char kForeignFiles[] = "/.tenon-foreign-files";
// Holds a server's StoreLimit, in bytes and milliseconds.
constexpr char kPublishedLimit[] = "/.tenon-store-limit";
// Each file is named by an artifact's digest, and has a line for each of its blobs.
constexpr char kBaselinesFolder[] = "/.tenon-baselines";
constexpr std::chrono::days kBaselineLife(30);

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<fs::path> EntriesOf(const std::string& folder) {
  std::vector<fs::path> entries;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored))
    entries.push_back(entry->path());
  return entries;
}

void CloseToOthers(const fs::path& path) {
  std::error_code ignored;
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
}

// Every daemon that has stored a job or run one leaves one of these.
bool WasUsedByTenon(const std::string& folder) {
  return Exists(folder + kJobDatabase + ".lock") ||
         std::ranges::any_of(EntriesOf(folder),
                             [](const fs::path& file) { return file.extension() == ".turnstile"; });
}

absl::Status Adopt(const std::string& folder) {
  const bool was_used = WasUsedByTenon(folder);
  std::string foreign;
  for (const char* cache : {kBlobsFolder, kKernelsFolder, kArtifactsFolder, kPreparedFolder}) {
    bool is_all_ours = true;
    for (const fs::path& file : EntriesOf(folder + cache)) {
      const std::string name = file.filename();
      const bool is_ours = was_used && IsEvictable(name);
      if (is_ours) CloseToOthers(file);
      if (!is_ours && IsEvictable(name)) absl::StrAppend(&foreign, cache, "/", name, "\n");
      is_all_ours = is_all_ours && is_ours;
    }
    if (is_all_ours) CloseToOthers(folder + cache);
  }
  for (const char* file : {"/jobs.db", "/jobs.db-wal", "/jobs.db-shm", "/tuning.pb"})
    CloseToOthers(folder + file);
  return WriteFile(folder + kForeignFiles, foreign);
}

// It removes the lists that have expired.
absl::flat_hash_set<std::string> BlobsOfBaselines(const std::string& folder) {
  absl::flat_hash_set<std::string> digests;
  for (const fs::path& path : EntriesOf(folder + kBaselinesFolder)) {
    std::error_code error;
    const fs::file_time_type written = fs::last_write_time(path, error);
    if (error || !IsDigest(path.filename().string())) continue;
    if (written < fs::file_time_type::clock::now() - kBaselineLife) fs::remove(path, error);
    std::ifstream list(path);
    for (std::string digest; list >> digest;) digests.insert(digest);
  }
  return digests;
}

}  // namespace

std::string GroupId(std::string_view group) { return Digest(group).substr(0, kGroupIdDigits); }

absl::StatusOr<DataFolder> DataFolder::Open(std::string path) {
  TENON_RETURN_IF_ERROR(MakePrivateFolder(path));
  if (!Exists(path + kForeignFiles)) TENON_RETURN_IF_ERROR(Adopt(path));
  return DataFolder(std::move(path));
}

std::string DataFolder::PathOf(std::string_view group) const {
  return group.empty() ? path_ : absl::StrCat(path_, kGroupsFolder, "/", GroupId(group));
}

absl::StatusOr<BlobFolder> DataFolder::BlobsOf(std::string_view group) const {
  return BlobFolder::Open(PathOf(group) + kBlobsFolder);
}

absl::Status DataFolder::PublishLimit(const StoreLimit& limit) const {
  return WriteFile(path_ + kPublishedLimit,
                   absl::StrCat(limit.bytes, " ", absl::ToInt64Milliseconds(limit.grace), "\n"));
}

StoreLimit DataFolder::EffectiveLimit(const StoreLimit& own) const {
  int64_t bytes = 0;
  int64_t grace_ms = 0;
  if (std::ifstream(path_ + kPublishedLimit) >> bytes >> grace_ms)
    return {std::max(own.bytes, bytes), std::max(own.grace, absl::Milliseconds(grace_ms))};
  // Some server's jobs are here, and its limit is not known.
  constexpr int64_t kNoLimit = int64_t{1} << 60;
  return Exists(path_ + kJobDatabase) ? StoreLimit{kNoLimit, own.grace} : own;
}

absl::Status DataFolder::KeepAsBaseline(const std::vector<BlobId>& blobs) const {
  std::string list;
  for (const BlobId& blob : blobs) absl::StrAppend(&list, blob.digest, "\n");
  TENON_RETURN_IF_ERROR(MakePrivateFolder(path_ + kBaselinesFolder));
  return WriteFile(absl::StrCat(path_, kBaselinesFolder, "/", blobs.front().digest), list);
}

int64_t DataFolder::Evict(const StoreLimit& limit, int64_t room) const {
  std::vector<std::string> folders = {path_ + kBlobsFolder, path_ + kKernelsFolder,
                                      path_ + kArtifactsFolder, path_ + kPreparedFolder};
  for (const fs::path& group : EntriesOf(path_ + kGroupsFolder)) {
    const std::string id = group.filename();
    if (id.size() != kGroupIdDigits || !std::ranges::all_of(id, absl::ascii_isxdigit)) continue;
    folders.insert(folders.end(), {group.string() + kBlobsFolder, group.string() + kKernelsFolder,
                                   group.string() + kPreparedFolder});
  }
  absl::flat_hash_set<std::string> foreign;
  std::ifstream list(path_ + kForeignFiles);
  for (std::string line; std::getline(list, line);) foreign.insert(path_ + line);
  return tenon::Evict(folders, foreign, limit, room, BlobsOfBaselines(path_));
}

std::string IdentityOf(const std::vector<std::string>& folders) {
  std::string identity;
  for (const std::string& folder : folders) {
    struct stat info{};
    stat(folder.c_str(), &info);
    absl::StrAppend(&identity, info.st_dev, ":", info.st_ino, " ");
  }
  return identity;
}

}  // namespace tenon
