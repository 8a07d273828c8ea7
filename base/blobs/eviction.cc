#include "base/blobs/eviction.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/blobs/digest.h"

namespace tenon {
namespace {

constexpr absl::Duration kLongestWrite = absl::Hours(24);

struct File {
  absl::Time used;
  int64_t bytes = 0;
  bool is_pending = false;
  std::vector<std::string> paths;
};

bool IsPending(std::string_view name) {
  constexpr size_t kDigits = 16;
  return absl::ConsumePrefix(&name, ".pending-") && name.size() == kDigits &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

absl::Time LastUse(const std::string& path, const struct stat& info) {
  const absl::Time used =
      std::max(absl::TimeFromTimespec(info.st_atim), absl::TimeFromTimespec(info.st_mtim));
  const absl::Time now = absl::Now();
  if (used <= now) return used;
  // A clock that was wrong, or a copy from another machine, must not keep a file for ever.
  utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  return now;
}

std::vector<File> ListFiles(const std::vector<std::string>& folders,
                            const absl::flat_hash_set<std::string>& foreign) {
  std::vector<File> files;
  absl::flat_hash_map<std::pair<dev_t, ino_t>, size_t> positions;
  for (const std::string& folder : folders) {
    // Tenon lets nobody else read its files, or a folder that holds only its files.
    struct stat place{};
    const bool is_shared = stat(folder.c_str(), &place) == 0 && (place.st_mode & S_IROTH) != 0;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      std::string path = absl::StrCat(folder, "/", name);
      struct stat info{};
      if (!IsEvictable(name) || foreign.contains(path) || lstat(path.c_str(), &info) != 0 ||
          !S_ISREG(info.st_mode) || (is_shared && (info.st_mode & S_IROTH) != 0))
        continue;
      const auto [position, is_new] =
          positions.try_emplace({info.st_dev, info.st_ino}, files.size());
      if (is_new) files.push_back({LastUse(path, info), info.st_size, IsPending(name)});
      files[position->second].paths.push_back(std::move(path));
    }
  }
  return files;
}

}  // namespace

bool IsEvictable(std::string_view name) { return IsDigest(name) || IsPending(name); }

int64_t Evict(const std::vector<std::string>& folders,
              const absl::flat_hash_set<std::string>& foreign, const StoreLimit& limit,
              int64_t room, const absl::flat_hash_set<std::string>& kept) {
  std::vector<File> files = ListFiles(folders, foreign);
  std::ranges::sort(files, {}, &File::used);
  const auto is_kept = [&](const File& file) {
    return kept.contains(std::filesystem::path(file.paths[0]).filename().string());
  };
  int64_t total = 0;
  int64_t kept_bytes = 0;
  for (const File& file : files) {
    total += file.bytes;
    if (!kept.empty() && is_kept(file)) kept_bytes += file.bytes;
  }
  const absl::Time now = absl::Now();
  for (const File& file : files) {
    const auto& [used, bytes, is_pending, paths] = file;
    const bool goes = is_pending ? now - used > kLongestWrite
                                 : total + room > limit.bytes && now - used > limit.grace;
    if (!goes || (is_kept(file) && kept_bytes <= limit.bytes / 2)) continue;
    size_t removed = 0;
    for (const std::string& path : paths) removed += unlink(path.c_str()) == 0 ? 1 : 0;
    if (removed < paths.size()) continue;
    total -= bytes;
    if (is_kept(file)) kept_bytes -= bytes;
  }
  return total;
}

}  // namespace tenon
