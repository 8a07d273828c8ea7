#ifndef TENON_BASE_FORMATS_SEQUENCE_PORTS_H_
#define TENON_BASE_FORMATS_SEQUENCE_PORTS_H_

// A sequence that is an input or an output of a model travels as two tensors.

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace tenon {

// The first is a vector of the elements of all its tensors, in order.
inline std::string ElementsPort(std::string_view sequence) {
  return absl::StrCat(sequence, ":elements");
}

// The second is a matrix of int64, whose rows are their shapes.
inline std::string ShapesPort(std::string_view sequence) {
  return absl::StrCat(sequence, ":shapes");
}

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_SEQUENCE_PORTS_H_
