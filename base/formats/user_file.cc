#include "base/formats/user_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace tenon {

absl::StatusOr<MappedFile> OpenUserFile(const std::string& path) {
  absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return InputError(file.status().message());
  return file;
}

absl::Status CheckWritable(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  // Files take their name by a rename, which would replace a device or a pipe.
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    return InputError("cannot write ", path, ": it is not a regular file");
  }
  const fs::path folder = fs::path(path).parent_path() / ".";
  if (access(folder.c_str(), W_OK | X_OK) == 0) return absl::OkStatus();
  return InputError("cannot write ", path, ": ", std::generic_category().message(errno));
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
}

}  // namespace tenon
