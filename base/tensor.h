// Tensors in host memory.

#ifndef TENON_BASE_TENSOR_H_
#define TENON_BASE_TENSOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/dtype.h"

namespace tenon {

using Shape = std::vector<int64_t>;

// An extent that is not yet bound. It prints as "?".
inline constexpr int64_t kOpenExtent = -1;

inline constexpr int64_t kMaxRank = 32;

int64_t ElementCount(const Shape& shape);

// "[?, 3]".
std::string ShapeText(std::span<const int64_t> shape);

struct TensorType {
  DType dtype;
  Shape shape;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t element_count() const { return ElementCount(shape); }
  int64_t bytes() const { return element_count() * dtype.bytes(); }

  // "float32[1, 3, 224, 224]".
  std::string ToString() const;

  bool operator==(const TensorType&) const = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const TensorType& type) {
    sink.Append(type.ToString());
  }
};

// An input error unless every extent is known and sizes stay far from overflow (2^48 bytes, 32
// axes). Check a type that comes from outside before asking for its size.
absl::Status Validate(const TensorType& type);
// Likewise, but extents may be open.
absl::Status ValidateOpen(TensorType type);

bool IsOpen(const TensorType& type);

// A dense, row-major tensor that owns its bytes.
class Tensor {
 public:
  // Filled with zeros.
  explicit Tensor(TensorType type);
  // `bytes` must have the size of `type`.
  Tensor(TensorType type, std::string bytes);

  // `values` must have one value for each element; they are converted to the type's dtype.
  static Tensor FromDoubles(TensorType type, const std::vector<double>& values);
  static Tensor FromInts(TensorType type, const std::vector<int64_t>& values);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t element_count() const { return static_cast<int64_t>(bytes_.size()) / dtype().bytes(); }

  std::string_view bytes() const { return bytes_; }
  char* mutable_data() { return bytes_.data(); }

  // Elements by flat index, for any dtype. Floating-point values round to the dtype when set, and
  // truncate when read or set as integers, up to the ends of int64. Integers wrap.
  double GetDouble(int64_t index) const;
  int64_t GetInt(int64_t index) const;
  void SetDouble(int64_t index, double value);
  void SetInt(int64_t index, int64_t value);

  std::vector<double> ToDoubles() const;
  std::vector<int64_t> ToInts() const;

  // Equal types and equal bits.
  bool operator==(const Tensor&) const = default;

 private:
  TensorType type_;
  std::string bytes_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace tenon

#endif  // TENON_BASE_TENSOR_H_
