#ifndef TENON_BASE_SYSTEM_TEMPORARY_FOLDER_H_
#define TENON_BASE_SYSTEM_TEMPORARY_FOLDER_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace tenon {

// A new folder that only this user may enter. The destructor removes it, with all that it holds.
class TemporaryFolder {
 public:
  // The number of random characters that end its path.
  static constexpr int kRandomCharacters = 6;

  // Its path starts with `prefix`, as in "/tmp/tenon-". The folder above it must exist.
  static absl::StatusOr<TemporaryFolder> Create(const std::string& prefix);

  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;  // Empty once moved from.
};

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_TEMPORARY_FOLDER_H_
