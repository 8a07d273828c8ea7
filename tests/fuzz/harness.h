// What every libFuzzer target has. Each includes it once.

#ifndef TENON_TESTS_FUZZ_HARNESS_H_
#define TENON_TESTS_FUZZ_HARNESS_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/base/log_severity.h"
#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "absl/log/globals.h"
#include "base/blobs/blob_folder.h"
#include "base/status.h"
#include "base/system/file.h"

namespace tenon::test {

// The target defines it.
void Fuzz(std::string_view input);

inline const BlobFolder& Blobs() {
  static const absl::NoDestructor<BlobFolder> kBlobs(
      BlobFolder::Open(std::filesystem::temp_directory_path() / "tenon-fuzz-blobs").value());
  return *kBlobs;
}

inline std::string AsFile(std::string_view input, std::string_view name) {
  std::string path = std::filesystem::temp_directory_path() / name;
  CHECK_OK(WriteFile(path, input));
  return path;
}

// Whatever the bytes, the farm is not at fault.
inline bool IsAccepted(const absl::Status& status) {
  CHECK(status.ok() || IsInputFault(status)) << status;
  return status.ok();
}

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Protobuf logs an error for each string that is not UTF-8.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  Fuzz(std::string(data, data + size));
  return 0;
}

}  // namespace tenon::test

#endif  // TENON_TESTS_FUZZ_HARNESS_H_
