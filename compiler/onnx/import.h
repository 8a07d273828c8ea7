// ONNX models to the graph IR.

#ifndef TENON_COMPILER_ONNX_IMPORT_H_
#define TENON_COMPILER_ONNX_IMPORT_H_

#include <map>
#include <string>

#include "base/blobs/blob_folder.h"
#include "compiler/graph/imported.h"
#include "compiler/graph/inputs.h"

namespace tenon::onnx_import {

struct Files {
  BlobId model;
  std::map<std::string, BlobId> external;  // By the location that the model gives.
};

// Constants become literals or weights, as ImportConstant decides. Shapes are bound from `given`,
// and the arithmetic on them is folded node by node, so an extent is open only where data decides
// it.
absl::StatusOr<graph::Imported> Import(const Files& files, const graph::GivenInputs& given,
                                       const BlobFolder& blobs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_IMPORT_H_
