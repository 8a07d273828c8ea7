// A tenon.v1.Module as binary or as text protobuf. Errors are input errors that start with `path`.

#ifndef TENON_CLIENT_MODULE_FILE_H_
#define TENON_CLIENT_MODULE_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

namespace v1 {
class Module;
}  // namespace v1

absl::StatusOr<v1::Module> ParseModuleBytes(std::string_view bytes, std::string_view path);

// A syntax error reads PATH:LINE:COLUMN: WHAT.
absl::StatusOr<v1::Module> ParseModuleText(std::string_view text, std::string_view path);

}  // namespace tenon

#endif  // TENON_CLIENT_MODULE_FILE_H_
