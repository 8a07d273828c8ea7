// The safetensors format: a length, a JSON header, then the bytes of every tensor.

#ifndef TENON_BASE_FORMATS_SAFETENSORS_H_
#define TENON_BASE_FORMATS_SAFETENSORS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon {

// The tensors, in the order of the header.
absl::StatusOr<std::vector<NamedTensor>> ParseSafetensors(std::string_view bytes);

// What comes before the bytes of `tensors`, which follow in order. Their names must be distinct.
absl::StatusOr<std::string> SafetensorsHeader(const std::vector<const NamedTensor*>& tensors);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_SAFETENSORS_H_
