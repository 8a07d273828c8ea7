// The kinds of device that have a back end. Nothing else sees more than one of them.

#ifndef TENON_COMPILER_BACKENDS_TABLE_H_
#define TENON_COMPILER_BACKENDS_TABLE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/target/target.h"

namespace tenon::backends {

// `target` must be resolved. One that names a model which the back end lacks is an input error.
using CreateBackend = absl::StatusOr<std::unique_ptr<Backend>> (*)(const Target& target,
                                                                   const BackendOptions& options);

// For a VirtualDevice::kind. Null if the kind can only be planned.
CreateBackend FindBackend(std::string_view kind);

// The programs that a back end may start, which a confined compile must be allowed to run.
std::vector<std::string> ExternalPrograms();
// Likewise, the folders of the libraries and the headers that it may read.
std::vector<std::string> ExternalFolders();

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_TABLE_H_
