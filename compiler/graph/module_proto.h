// The graph IR as a tenon.v1.Module.

#ifndef TENON_COMPILER_GRAPH_MODULE_PROTO_H_
#define TENON_COMPILER_GRAPH_MODULE_PROTO_H_

#include "base/blob_folder.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/inputs.h"

namespace tenon::v1 {
class Module;
}  // namespace tenon::v1

namespace tenon::graph {

// Checks and types a module, binding the open extents of main's parameters from `given`. Weights
// that it holds in place move to `blobs`. Whatever is wrong with it is an input error.
absl::StatusOr<Module> DecodeModule(const v1::Module& proto, const GivenInputs& given,
                                    const BlobFolder& blobs);

// Encodes a module that has not been fused. Weights of up to 1 MiB are copied in from `blobs`.
absl::StatusOr<v1::Module> EncodeModule(const Module& module, const BlobFolder& blobs);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_MODULE_PROTO_H_
