#include "base/system/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "base/status.h"

namespace tenon {
namespace {

absl::Status SystemError(std::string_view action, std::string_view path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path));
}

// The owner's bits are set even if nothing else can be.
void CopyPermissions(const std::string& from, const struct stat& old, int to) {
  constexpr char kAccessList[] = "system.posix_acl_access";
  const bool has_group =
      fchown(to, old.st_uid, old.st_gid) == 0 || fchown(to, geteuid(), old.st_gid) == 0;
  std::array<char, 4096> list;
  const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  // The folder may have given the new file an access control list that the old one lacks.
  size > 0 ? fsetxattr(to, kAccessList, list.data(), size, 0) : fremovexattr(to, kAccessList);
  fchmod(to, old.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("open", path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info{};
  if (fstat(descriptor, &info) != 0) return SystemError("read", path);
  if (!S_ISREG(info.st_mode)) return InputError(path, " is not a regular file");

  MappedFile file;
  if (info.st_size == 0) return file;
  const size_t size = info.st_size;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return SystemError("map", path);
  file.data_.reset(static_cast<char*>(data), [size](char* start) { munmap(start, size); });
  file.size_ = size;
  return file;
}

absl::StatusOr<MappedFile> MappedFile::InMemory(size_t size,
                                                absl::FunctionRef<absl::Status(char* start)> fill) {
  MappedFile file;
  if (size == 0) return file;
  // Shared, so that a ChildProcess's limit on memory leaves it out as it does a file.
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (data == MAP_FAILED) return SystemError("allocate", absl::StrCat(size, " bytes"));
  file.data_.reset(static_cast<char*>(data), [size](char* start) { munmap(start, size); });
  file.size_ = size;
  TENON_RETURN_IF_ERROR(fill(static_cast<char*>(data)));
  return file;
}

PendingFile::PendingFile(int descriptor, std::string path)
    : descriptor_(descriptor), path_(std::move(path)) {}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const std::string& folder) {
  return Create(folder, DEFFILEMODE);
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::ToReplace(const std::string& path) {
  std::string folder = std::filesystem::path(path).parent_path();
  if (folder.empty()) folder = ".";
  struct stat old{};
  if (stat(path.c_str(), &old) != 0) return Create(folder);
  if (!S_ISREG(old.st_mode)) return InputError("cannot write ", path, ": it is not a regular file");
  TENON_ASSIGN_OR_RETURN(auto file, Create(folder, S_IRUSR | S_IWUSR));
  CopyPermissions(path, old, file->descriptor_);
  return file;
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const std::string& folder,
                                                                 int mode) {
  // Not mkstemp, whose files ignore the umask.
  absl::BitGen random;
  std::string path = absl::StrCat(folder, "/.pending-",
                                  absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return SystemError("create a file in", folder);
  return std::unique_ptr<PendingFile>(new PendingFile(descriptor, std::move(path)));
}

PendingFile::~PendingFile() {
  close(descriptor_);
  if (!path_.empty()) unlink(path_.c_str());
}

absl::Status PendingFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return SystemError("write", path_);
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status PendingFile::Commit(const std::string& path, bool sync) {
  if (sync && fdatasync(descriptor_) != 0) return SystemError("write", path);
  if (rename(path_.c_str(), path.c_str()) != 0) return SystemError("write", path);
  path_.clear();
  if (!sync) return absl::OkStatus();
  const int folder =
      open(std::filesystem::absolute(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup closer = [folder] { close(folder); };
  return folder >= 0 && fsync(folder) == 0 ? absl::OkStatus() : SystemError("write", path);
}

absl::Status ReadInPieces(const std::string& path, ByteSink use) {
  constexpr size_t kPieceBytes = 1 << 20;
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("open", path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  const auto piece = std::make_unique_for_overwrite<std::array<char, kPieceBytes>>();
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, piece->data(), piece->size()));
    if (size <= 0) return size == 0 ? absl::OkStatus() : SystemError("read", path);
    TENON_RETURN_IF_ERROR(use({piece->data(), static_cast<size_t>(size)}));
  }
}

std::string FollowLinks(const std::string& path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  std::filesystem::path end = path;
  std::error_code is_no_link;
  for (int i = 0; i < kMaxLinks; ++i) {
    const std::filesystem::path target = std::filesystem::read_symlink(end, is_no_link);
    if (is_no_link) break;
    end = end.parent_path() / target;
  }
  return end;
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const std::string target = FollowLinks(path);
  TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::ToReplace(target));
  TENON_RETURN_IF_ERROR(file->Append(bytes));
  return file->Commit(target);
}

absl::Status MakeFolders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot create the folder ", path));
}

absl::Status MakePrivateFolder(const std::string& path) {
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::absolute(path, ignored);
  if (!folder.has_filename()) folder = folder.parent_path();
  TENON_RETURN_IF_ERROR(MakeFolders(folder.parent_path()));
  mkdir(folder.c_str(), S_IRWXU);
  return MakeFolders(path);  // It says what is wrong, if the folder is still not there.
}

}  // namespace tenon
