// A model's stored tensors, as constants of the graph.

#ifndef TENON_COMPILER_ONNX_WEIGHTS_H_
#define TENON_COMPILER_ONNX_WEIGHTS_H_

#include <map>
#include <string>
#include <string_view>

#include "base/blobs/blob_folder.h"
#include "compiler/onnx/import.h"
#include "compiler/ops/builder.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tenon::onnx_import {

// A model's files of external data. Each is read once, since a read hashes the whole file.
class ExternalFiles {
 public:
  // Both must outlast it.
  ExternalFiles(const Files& files, const BlobSource& blobs) : files_(files), blobs_(blobs) {}

  // An input error, which starts with `where`, if the job lacks the file.
  absl::StatusOr<MappedFile> Open(const std::string& location, std::string_view where);

 private:
  const Files& files_;
  const BlobSource& blobs_;
  std::map<std::string, MappedFile> opened_;
};

// The data may be in the model or in one of its external files. A sparse tensor becomes dense. One
// of a coded dtype gets the label of coded.h.
ops::Built ImportTensor(const onnx::TensorProto& proto, ExternalFiles& files,
                        const BlobFolder& blobs);
ops::Built ImportTensor(const onnx::SparseTensorProto& proto, ExternalFiles& files,
                        const BlobFolder& blobs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_WEIGHTS_H_
