#include "base/formats/zip_archive.h"

#include <zip.h>

#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr size_t kPieceBytes = 256 << 10;
constexpr uint16_t kEarliestDosDate = 1 << 5 | 1;  // 1 January 1980.
constexpr uint32_t kReadableFileMode = 0100644;

absl::Status Corrupt(const std::string& name, const char* reason) {
  return InputError("the file is corrupt: cannot read its entry \"", name, "\" (", reason, ")");
}

bool AddEntry(zip* archive, const ZipEntry& entry) {
  std::vector<zip_buffer_fragment_t> fragments;
  fragments.reserve(entry.pieces.size());
  for (const std::string_view piece : entry.pieces) {
    // The source is only read; libzip's type also serves for writing.
    fragments.push_back(
        {reinterpret_cast<uint8_t*>(const_cast<char*>(piece.data())), piece.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const int64_t index = zip_file_add(archive, entry.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kEarliestDosDate, 0) == 0 &&
         zip_file_set_external_attributes(archive, index, 0, ZIP_OPSYS_UNIX,
                                          kReadableFileMode << 16) == 0;
}

}  // namespace

ZipReader::ZipReader(zip* archive) : archive_(archive, zip_discard) {}

absl::StatusOr<ZipReader> ZipReader::Open(std::string_view bytes) {
  if (bytes.empty()) return InputError("the file is empty");
  if (!bytes.starts_with("PK")) return InputError("the file is not a zip archive");
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup finish = [&error] { zip_error_fini(&error); };
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip* archive = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &error);
  if (archive != nullptr) return ZipReader(archive);
  zip_source_free(source);
  return InputError("the file is cut off or corrupt (", zip_error_strerror(&error), ")");
}

std::vector<std::string> ZipReader::Names() const {
  std::vector<std::string> names;
  for (int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, 0)) names.emplace_back(name);
  }
  return names;
}

absl::StatusOr<uint64_t> ZipReader::SizeOf(const std::string& name) const {
  zip_stat_t entry;
  if (zip_stat(archive_.get(), name.c_str(), 0, &entry) != 0)
    return Corrupt(name, zip_strerror(archive_.get()));
  return entry.size;
}

absl::StatusOr<std::string> ZipReader::ReadStart(const std::string& name, size_t size) const {
  zip_file_t* file = zip_fopen(archive_.get(), name.c_str(), 0);
  if (file == nullptr) return Corrupt(name, zip_strerror(archive_.get()));
  const absl::Cleanup closer = [file] { zip_fclose(file); };
  std::string bytes(size, '\0');
  const int64_t count = zip_fread(file, bytes.data(), size);
  if (count < 0) return Corrupt(name, zip_file_strerror(file));
  bytes.resize(count);
  return bytes;
}

absl::Status ZipReader::Read(const std::string& name, ByteSink sink) const {
  TENON_ASSIGN_OR_RETURN(uint64_t left, SizeOf(name));
  zip_file_t* file = zip_fopen(archive_.get(), name.c_str(), 0);
  if (file == nullptr) return Corrupt(name, zip_strerror(archive_.get()));
  const absl::Cleanup closer = [file] { zip_fclose(file); };
  const auto piece = std::make_unique_for_overwrite<char[]>(kPieceBytes);
  while (const int64_t size = zip_fread(file, piece.get(), kPieceBytes)) {
    if (size < 0) return Corrupt(name, zip_file_strerror(file));
    if (std::cmp_greater(size, left)) return Corrupt(name, "it is longer than the archive says");
    left -= size;
    TENON_RETURN_IF_ERROR(sink(std::string_view(piece.get(), size)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ZipReader::ReadWhole(const std::string& name) const {
  std::string bytes;
  TENON_RETURN_IF_ERROR(Read(name, [&bytes](std::string_view piece) {
    bytes += piece;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status WriteZip(const std::string& path, const std::vector<ZipEntry>& entries) {
  // libzip replaces a file in one step, and keeps its mode.
  zip* archive = zip_open(FollowLinks(path).c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return InputError("cannot write ", path);
  bool ok = zip_set_archive_flag(archive, ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1) == 0;
  for (const ZipEntry& entry : entries) ok = ok && AddEntry(archive, entry);
  if (ok && zip_close(archive) == 0) return absl::OkStatus();
  const absl::Cleanup discard = [archive] { zip_discard(archive); };
  return InputError("cannot write ", path, ": ", zip_strerror(archive));
}

}  // namespace tenon
