// The words that graph text's reader and writer must agree on. Its scalars are such as 1, -1i64,
// 255u8, 1.5f, 1e-3f64, 2bf16, -inff, nanf16 and True.

#ifndef TENON_COMPILER_SYNTAX_SCALAR_TEXT_H_
#define TENON_COMPILER_SYNTAX_SCALAR_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::graph {

inline constexpr std::string_view kTextVersion = "0.0.5";

// Whether it is letters, digits and "_", with no digit first.
bool IsPlainName(std::string_view name);

// The shortest text that reads back as `scalar`, if it HasExactText.
std::string ScalarText(const Tensor& scalar);

// False for a tensor that is no scalar, and for a NaN with a payload.
bool HasExactText(const Tensor& tensor);

// Whether `word` is a scalar although it starts with a letter.
bool IsScalarWord(std::string_view word);

// With no suffix, a whole number is an int32 or, if it needs to be, an int64, and any other is a
// float32. A number that its type cannot hold is an input error.
absl::StatusOr<Tensor> ParseScalar(std::string_view text);

// The same for an attribute, in which a real number is a float64 whatever its suffix.
std::string RealText(double value);
absl::StatusOr<Tensor> ParseWideScalar(std::string_view text);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_SYNTAX_SCALAR_TEXT_H_
