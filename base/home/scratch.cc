#include "base/home/scratch.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/system/file.h"

namespace tenon {
namespace {

// The parent may be a user's own folder, so only what has such a name is ever removed.
constexpr std::string_view kPrefix = "tenon-scratch-";

Descriptor Open(const std::string& folder, int flags = 0) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags));
}

bool IsAbandoned(const std::filesystem::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with(kPrefix) &&
         name.size() == kPrefix.size() + TemporaryFolder::kRandomCharacters &&
         flock(Open(folder, O_NOFOLLOW).number(), LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

Scratch::Scratch(Descriptor lock, TemporaryFolder folder)
    : lock_(std::move(lock)), folder_(std::move(folder)) {}

absl::StatusOr<std::unique_ptr<Scratch>> Scratch::Create(const std::string& parent) {
  TENON_RETURN_IF_ERROR(MakePrivateFolder(parent));
  // Locking the parent keeps others from taking the new folder for abandoned before it is locked.
  const Descriptor turn = Open(parent);
  flock(turn.number(), LOCK_EX);
  std::error_code ignored;
  for (std::filesystem::directory_iterator other(parent, ignored), end; other != end;
       other.increment(ignored)) {
    if (IsAbandoned(other->path())) std::filesystem::remove_all(other->path(), ignored);
  }
  TENON_ASSIGN_OR_RETURN(TemporaryFolder folder,
                         TemporaryFolder::Create(std::filesystem::absolute(parent) / kPrefix));
  Descriptor lock = Open(folder.path());
  flock(lock.number(), LOCK_EX | LOCK_NB);
  return std::unique_ptr<Scratch>(new Scratch(std::move(lock), std::move(folder)));
}

}  // namespace tenon
