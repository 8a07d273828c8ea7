// Files that a user names. What goes wrong with one is the input's fault, not the farm's.

#ifndef TENON_BASE_FORMATS_USER_FILE_H_
#define TENON_BASE_FORMATS_USER_FILE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/system/file.h"

namespace tenon {

// As MappedFile::Open, but any failure is an input error.
absl::StatusOr<MappedFile> OpenUserFile(const std::string& path);

// An input error unless a file can be made at `path`. Ask before the work that would fill it.
absl::Status CheckWritable(const std::string& path);

// The path's extension in lower case, with its dot: ".onnx" for "a/MODEL.ONNX".
std::string ExtensionOf(const std::string& path);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_USER_FILE_H_
