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

// A model with open extents may have a fast variant for the usual sizes, and a branch to a general
// one for the others. The fast one alone has no such branch, and is right only for the usual sizes.
enum class Variants : uint8_t { kBoth, kFastOnly };

// Constants become literals or weights, as ImportConstant decides. Shapes are bound from `given`,
// and the arithmetic on them is folded node by node, to a formula where an extent stays open.
absl::StatusOr<graph::Imported> Import(const Files& files, const graph::GivenInputs& given,
                                       const BlobFolder& blobs,
                                       Variants variants = Variants::kBoth);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_IMPORT_H_
