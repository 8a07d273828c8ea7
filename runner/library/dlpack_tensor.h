// Tensors as DLPack has them.

#ifndef TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_
#define TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_

#include <dlpack/dlpack.h>

#include <memory>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::runner {

DLDataType ToDlpack(DType dtype);

// What cannot be read is an input error.
absl::StatusOr<TensorType> TypeOf(const DLTensor& tensor);

// Whether its elements have addresses, in row-major order with no gap.
bool IsDense(const DLTensor& tensor);

// A dense copy of one in the host's memory, which has that type.
absl::StatusOr<Tensor> FromDlpack(const DLTensor& tensor, const TensorType& type);

struct DlpackDeleter {
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
using OwnedDlpack = std::unique_ptr<DLManagedTensorVersioned, DlpackDeleter>;

// Memory of the host, with the alignment that DLPack asks for.
std::shared_ptr<std::byte> AllocateForDlpack(int64_t bytes);

// A dense tensor that keeps a share in its memory.
OwnedDlpack ToDlpack(const TensorType& type, DLDevice device, std::shared_ptr<std::byte> memory);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_LIBRARY_DLPACK_TENSOR_H_
