// Writes a module in one of the forms that can be read back.

#ifndef TENON_COMPILER_DRIVER_MODULE_FILE_H_
#define TENON_COMPILER_DRIVER_MODULE_FILE_H_

#include <string>

#include "base/blobs/blob_folder.h"
#include "compiler/graph/module.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {

// Every form but FORM_UNSPECIFIED holds all of its constants, so it needs no blob.
absl::StatusOr<std::string> Serialize(const graph::Module& module, v1::PlanSettings::Form form,
                                      const BlobFolder& blobs);

// As text protobuf that names its large weights by their blobs.
absl::StatusOr<std::string> ToTextProto(const graph::Module& module, const BlobFolder& blobs);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_MODULE_FILE_H_
