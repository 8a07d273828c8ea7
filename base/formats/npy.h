// NumPy's .npy format.

#ifndef TENON_BASE_FORMATS_NPY_H_
#define TENON_BASE_FORMATS_NPY_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon {

// Reads versions 1 to 3, in either byte order and either order of axes.
absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// What comes before a tensor's bytes in its file. NumPy has no bfloat16, so that is an error.
absl::StatusOr<std::string> NpyHeader(const TensorType& type);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_NPY_H_
