#include "compiler/driver/kernel_cache.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/blobs/digest.h"
#include "base/system/build_id.h"
#include "base/system/file.h"

// An entry is four lines: the digest of the other three, the sizes of the workspace and of the
// scratch area, and the object file.

namespace tenon {
namespace {

std::string EntryPath(const std::string& folder, std::string_view key) {
  return absl::StrCat(folder, "/", Digest(absl::StrCat(BuildId(), "\n", key)));
}

}  // namespace

std::optional<backends::KernelCode> FindCachedKernel(const std::string& folder,
                                                     std::string_view key) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(EntryPath(folder, key));
  if (!file.ok()) return std::nullopt;
  const std::vector<std::string_view> lines =
      absl::StrSplit(file->bytes(), absl::MaxSplits('\n', 3));
  backends::KernelCode kernel;
  if (lines.size() != 4 || lines[0] != Digest(file->bytes().substr(lines[0].size() + 1)) ||
      !absl::SimpleAtoi(lines[1], &kernel.workspace_bytes) ||
      !absl::SimpleAtoi(lines[2], &kernel.scratch_bytes)) {
    return std::nullopt;
  }
  kernel.code = lines[3];
  return kernel;
}

void CacheKernel(const std::string& folder, std::string_view key,
                 const backends::KernelCode& kernel) {
  const std::string content =
      absl::StrCat(kernel.workspace_bytes, "\n", kernel.scratch_bytes, "\n", kernel.code);
  MakeFolders(folder).IgnoreError();
  WriteFile(EntryPath(folder, key), absl::StrCat(Digest(content), "\n", content)).IgnoreError();
}

}  // namespace tenon
