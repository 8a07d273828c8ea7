#include "base/home/scratch.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/system/file.h"

namespace tenon {
namespace {

// The parent may be a user's own folder, so only what has such a name is ever removed.
constexpr std::string_view kPrefix = "tenon-scratch-";
constexpr std::string_view kRandomPart = "XXXXXX";

Descriptor Open(const std::string& folder, int flags = 0) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
}

bool IsAbandoned(const std::filesystem::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with(kPrefix) && name.size() == kPrefix.size() + kRandomPart.size() &&
         flock(Open(folder, O_NOFOLLOW).number(), LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

Scratch::Scratch(std::string path, Descriptor lock)
    : path_(std::move(path)), lock_(std::move(lock)) {}

absl::StatusOr<std::unique_ptr<Scratch>> Scratch::Create(const std::string& parent) {
  TENON_RETURN_IF_ERROR(MakePrivateFolder(parent));
  // So that nobody finds the new folder before it is locked.
  const Descriptor turn = Open(parent);
  flock(turn.number(), LOCK_EX);
  std::error_code ignored;
  for (std::filesystem::directory_iterator other(parent, ignored), end; other != end;
       other.increment(ignored)) {
    if (IsAbandoned(other->path())) std::filesystem::remove_all(other->path(), ignored);
  }
  std::string path = std::filesystem::absolute(parent) / absl::StrCat(kPrefix, kRandomPart);
  if (mkdtemp(path.data()) == nullptr)
    return absl::ErrnoToStatus(errno, "cannot create a folder in " + parent);
  Descriptor lock = Open(path);
  flock(lock.number(), LOCK_EX | LOCK_NB);
  return std::unique_ptr<Scratch>(new Scratch(std::move(path), std::move(lock)));
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tenon
