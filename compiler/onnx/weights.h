// A model's stored tensors, as constants of the graph.

#ifndef TENON_COMPILER_ONNX_WEIGHTS_H_
#define TENON_COMPILER_ONNX_WEIGHTS_H_

#include "base/blobs/blob_folder.h"
#include "compiler/onnx/import.h"
#include "compiler/ops/builder.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tenon::onnx_import {

// The data may be in the model or in one of its external files. A sparse tensor becomes dense.
ops::Built ImportTensor(const onnx::TensorProto& proto, const Files& files,
                        const BlobFolder& blobs);
ops::Built ImportTensor(const onnx::SparseTensorProto& proto, const Files& files,
                        const BlobFolder& blobs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_WEIGHTS_H_
