// Zip archives, which hold .npz and .tenon files.

#ifndef TENON_BASE_FORMATS_ZIP_ARCHIVE_H_
#define TENON_BASE_FORMATS_ZIP_ARCHIVE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/system/file.h"

struct zip;

namespace tenon {

// Reads an archive, compressed or not. Damage is an input error. For one thread at a time.
class ZipReader {
 public:
  // `bytes` must outlive the reader.
  static absl::StatusOr<ZipReader> Open(std::string_view bytes);

  // The names of the entries, in the archive's order.
  std::vector<std::string> Names() const;

  // The size that the archive states for an entry, once it is inflated.
  absl::StatusOr<uint64_t> SizeOf(const std::string& name) const;

  // The first `size` bytes of an entry, or all if it has fewer. The rest is not inflated.
  absl::StatusOr<std::string> ReadStart(const std::string& name, size_t size) const;

  // Streams an entry, and never more than its stated size. Its CRC is checked after the last piece.
  absl::Status Read(const std::string& name, ByteSink sink) const;
  absl::StatusOr<std::string> ReadWhole(const std::string& name) const;

 private:
  explicit ZipReader(zip* archive);

  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

struct ZipEntry {
  std::string name;
  std::vector<std::string_view> pieces;  // Its bytes, end to end.
};

// Replaces the file at `path` with an uncompressed archive, whose bytes depend on `entries` alone.
absl::Status WriteZip(const std::string& path, const std::vector<ZipEntry>& entries);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_ZIP_ARCHIVE_H_
