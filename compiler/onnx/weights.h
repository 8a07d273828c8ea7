// A model's stored tensors, as constants of the graph.

#ifndef TENON_COMPILER_ONNX_WEIGHTS_H_
#define TENON_COMPILER_ONNX_WEIGHTS_H_

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/blobs/blob_folder.h"
#include "base/formats/onnx_file.h"
#include "compiler/onnx/import.h"
#include "compiler/ops/builder.h"

namespace onnx {
class GraphProto;
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tenon::onnx_import {

// Where a model's tensors have their data, if not in their own messages. Thread-safe.
class WeightFiles {
 public:
  // All must outlast it.
  WeightFiles(const Files& files, const RawWeights& raw, const BlobSource& blobs)
      : files_(files), raw_(raw), blobs_(blobs) {}

  const RawWeights& raw() const { return raw_; }

  // Each file of external data is read once, since a read hashes the whole file. An input error,
  // which starts with `where`, if the job lacks it.
  absl::StatusOr<MappedFile> Open(const std::string& location, std::string_view where);

 private:
  const Files& files_;
  const RawWeights& raw_;
  const BlobSource& blobs_;
  std::mutex mutex_;
  std::map<std::string, MappedFile> opened_;
};

// The data may be in the model or in one of its external files. A sparse tensor becomes dense. One
// of a coded dtype gets the label of coded.h.
ops::Built ImportTensor(const onnx::TensorProto& proto, WeightFiles& files,
                        const BlobFolder& blobs);
ops::Built ImportTensor(const onnx::SparseTensorProto& proto, WeightFiles& files,
                        const BlobFolder& blobs);

// Imports, side by side, the large initializers that the graph's own nodes read: hashing and
// storing them is most of an import's time. One with a fault is left out.
std::unordered_map<const void*, graph::Expr> ImportLargeWeights(const onnx::GraphProto& graph,
                                                                WeightFiles& files,
                                                                const BlobFolder& blobs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_WEIGHTS_H_
