#include "base/system/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace tenon {

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create(const std::string& prefix) {
  const std::string failure =
      "cannot create a folder in " + std::filesystem::path(prefix).parent_path().string();
  std::string path = prefix + std::string(kRandomCharacters, 'X');
  if (mkdtemp(path.data()) == nullptr) return absl::ErrnoToStatus(errno, failure);
  return TemporaryFolder(std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace tenon
