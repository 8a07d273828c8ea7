#include "runner/vm/open_type.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::runner {

bool Admits(const TensorType& open, const TensorType& type) {
  return open.dtype == type.dtype &&
         std::ranges::equal(open.shape, type.shape, [](int64_t wanted, int64_t extent) {
           return wanted == kOpenExtent || wanted == extent;
         });
}

bool Suits(const TensorType& declared, const TensorType& type) {
  if (Admits(declared, type)) return true;
  return !IsOpen(declared) && declared.dtype == type.dtype &&
         declared.element_count() == type.element_count();
}

absl::StatusOr<TensorType> WithShape(const TensorType& open, Shape shape) {
  if (absl::c_any_of(shape, [](int64_t extent) { return extent < 0; })) {
    return InputError("the shape [", absl::StrJoin(shape, ", "), "] has a negative extent");
  }
  TensorType type{open.dtype, std::move(shape)};
  TENON_RETURN_IF_ERROR(Validate(type));
  if (!Admits(open, type)) return InputError("the result must be ", open, ", and would be ", type);
  return type;
}

absl::StatusOr<TensorType> Reshaped(const TensorType& source, const TensorType& open, Shape shape) {
  const auto mismatch = [&] {
    return InputError("cannot reshape ", source, " to [", absl::StrJoin(shape, ", "), "]");
  };
  TensorType type{source.dtype, shape};
  const auto inferred = absl::c_find(type.shape, -1);
  if (inferred != type.shape.end()) *inferred = 1;
  if (!Validate(type).ok()) return mismatch();
  if (inferred != type.shape.end()) {
    if (type.element_count() == 0) return mismatch();
    *inferred = source.element_count() / type.element_count();
  }
  if (type.element_count() != source.element_count()) return mismatch();
  if (!Admits(open, type)) return InputError("the result must be ", open, ", and would be ", type);
  return type;
}

}  // namespace tenon::runner
