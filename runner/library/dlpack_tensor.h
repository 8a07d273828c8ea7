// Tensors as DLPack has them.

#ifndef TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_
#define TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_

#include <dlpack/dlpack.h>

#include <memory>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::runner {

DLDataType ToDlpack(DType dtype);

// A dense copy. What cannot be read so is an input error.
absl::StatusOr<Tensor> FromDlpack(const DLTensor& tensor);

struct DlpackDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
using OwnedDlpack = std::unique_ptr<DLManagedTensorVersioned, DlpackDeleter>;

// A copy, with the alignment that DLPack asks for.
OwnedDlpack ToDlpack(const Tensor& tensor);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_
