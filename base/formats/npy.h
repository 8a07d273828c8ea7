// NumPy's .npy format.

#ifndef TENON_BASE_FORMATS_NPY_H_
#define TENON_BASE_FORMATS_NPY_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon {

// Reads versions 1 to 3, in either byte order and either order of axes.
absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// A header is no longer than this. NumPy itself refuses one of over 10,000 bytes.
inline constexpr size_t kMaxNpyHeaderBytes = 16 << 10;

// The type of the array in a file of `size` bytes, from the `start` that holds its header. It is an
// error if the two disagree.
absl::StatusOr<TensorType> TypeOfNpy(std::string_view start, uint64_t size);

// What comes before a tensor's bytes in its file. NumPy has no bfloat16, so that is an error.
absl::StatusOr<std::string> NpyHeader(const TensorType& type);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_NPY_H_
