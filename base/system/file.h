// Whole files: mapped for reading, and written so that nobody sees part of one.

#ifndef TENON_BASE_SYSTEM_FILE_H_
#define TENON_BASE_SYSTEM_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tenon {

// A regular file, mapped read-only at a page boundary. Copies share the mapping, which ends with
// the last of them.
class MappedFile {
 public:
  // Errors name the path, and have the code that errno suggests: kNotFound for a missing file.
  static absl::StatusOr<MappedFile> Open(const std::string& path);

  // Memory like that of a file, which `fill` writes once.
  static absl::StatusOr<MappedFile> InMemory(size_t size,
                                             absl::FunctionRef<absl::Status(char* start)> fill);

  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

// A file that takes its name once it is whole. One that is never committed leaves nothing behind.
class PendingFile {
 public:
  // `folder` must be on the file system of the final path.
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& folder);
  // A file for Commit to put at `path`, which must not be a symbolic link. It has the owner and the
  // permissions of a file that is there, so that replacing it lets in no new reader.
  static absl::StatusOr<std::unique_ptr<PendingFile>> ToReplace(const std::string& path);

  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  absl::Status Append(std::string_view bytes);
  // Renames the file to `path`, replacing any that is there. With `sync`, it then outlasts a crash
  // of the machine.
  absl::Status Commit(const std::string& path, bool sync = false);

  // Its temporary path, until Commit.
  const std::string& path() const { return path_; }

 private:
  PendingFile(int descriptor, std::string path);
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& folder, int mode);

  int descriptor_;
  std::string path_;  // Empty once committed.
};

// Takes each piece of some bytes in turn. An error ends the transfer.
using ByteSink = absl::FunctionRef<absl::Status(std::string_view)>;

// Gives `use` each piece of a file in turn. Unlike a mapping, that takes little memory.
absl::Status ReadInPieces(const std::string& path, ByteSink use);

// The file that `path` leads to through any symbolic links, whether or not that exists.
std::string FollowLinks(const std::string& path);

// Replaces the file that `path` leads to, in one step. See PendingFile::ToReplace.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// Makes a folder and those above it, if they are missing.
absl::Status MakeFolders(const std::string& path);
// Likewise, but if it makes the innermost folder, only this user may enter it.
absl::Status MakePrivateFolder(const std::string& path);

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_FILE_H_
