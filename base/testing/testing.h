// Matchers for statuses, and a folder to write in. For tests alone.

#ifndef TENON_BASE_TESTING_TESTING_H_
#define TENON_BASE_TESTING_TESTING_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/system/file.h"
#include "base/system/temporary_folder.h"
#include "gmock/gmock.h"

namespace tenon {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// These match an absl::Status or an absl::StatusOr.
MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P(IsInputFaultWith, text, "") {
  *result_listener << StatusOf(arg);
  return IsInputFault(StatusOf(arg)) && absl::StrContains(StatusOf(arg).message(), text);
}

// An empty folder that is removed, with its files, at the end of a test.
class ScratchFolder {
 public:
  const std::string& path() const { return folder_.path(); }
  std::string PathOf(std::string_view name) const { return absl::StrCat(path(), "/", name); }

  // Makes a file, and the folders above it, and returns its path.
  std::string Write(std::string_view name, std::string_view bytes) const {
    std::string path = PathOf(name);
    CHECK_OK(MakeFolders(std::filesystem::path(path).parent_path()));
    CHECK_OK(WriteFile(path, bytes));
    return path;
  }

  std::string Read(std::string_view name) const {
    return std::string(MappedFile::Open(PathOf(name)).value().bytes());
  }

 private:
  TemporaryFolder folder_ = TemporaryFolder::Create(testing::TempDir() + "tenon-").value();
};

}  // namespace tenon

#endif  // TENON_BASE_TESTING_TESTING_H_
