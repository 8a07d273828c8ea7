#include "compiler/syntax/scalar_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text/shortest.h"

namespace tenon::graph {
namespace {

struct Suffix {
  std::string_view text;
  DType dtype;
};

// A type prints with its first. "bf16" comes before "f16", which ends it.
constexpr Suffix kSuffixes[] = {
    {"bf16", kBFloat16}, {"f16", kFloat16}, {"f", kFloat32},  {"f32", kFloat32}, {"f64", kFloat64},
    {"i8", kInt8},       {"i16", kInt16},   {"i32", kInt32},  {"i", kInt32},     {"i64", kInt64},
    {"u8", kUInt8},      {"u16", kUInt16},  {"u32", kUInt32}, {"u64", kUInt64},
};

struct Number {
  std::string_view digits;
  std::optional<DType> dtype;
};

Number Split(std::string_view text) {
  for (const auto& [suffix, dtype] : kSuffixes) {
    if (text.ends_with(suffix) && !(suffix == "f" && text.ends_with("inf"))) {
      return {text.substr(0, text.size() - suffix.size()), dtype};
    }
  }
  return {text, std::nullopt};
}

bool IsWhole(std::string_view digits) {
  return digits.find_first_not_of("-0123456789") == std::string_view::npos;
}

absl::StatusOr<Tensor> ParseInteger(std::string_view digits, std::optional<DType> stated) {
  int64_t value = 0;
  uint64_t large = 0;
  const bool is_read =
      stated == kUInt64 ? absl::SimpleAtoi(digits, &large) : absl::SimpleAtoi(digits, &value);
  if (stated == kUInt64) value = static_cast<int64_t>(large);
  const DType dtype = stated.value_or(is_read && std::in_range<int32_t>(value) ? kInt32 : kInt64);
  if (!is_read || WrapTo(dtype, value) != value) {
    return InputError(digits, " is not a value of ", dtype);
  }
  return Tensor::FromInts({dtype, {}}, {value});
}

absl::StatusOr<Tensor> ParseReal(std::string_view digits, DType dtype) {
  double value = 0;
  float single = 0;  // Read directly, since rounding twice can miss the nearest value.
  if (digits.find_first_of("xX") != std::string_view::npos || !absl::SimpleAtod(digits, &value) ||
      !absl::SimpleAtof(digits, &single)) {
    return InputError("it is no number; numbers look like 1, 1i64, 1u8, 1.5f and 1e-3f64");
  }
  Tensor scalar = Tensor::FromDoubles({dtype, {}}, {dtype == kFloat32 ? single : value});
  if (std::isinf(scalar.GetDouble(0)) && !digits.ends_with("inf")) {
    return InputError(digits, " is too large for ", dtype);
  }
  return scalar;
}

absl::StatusOr<Tensor> Parse(std::string_view text, std::optional<DType> real_dtype) {
  if (text == "True" || text == "False") return Tensor::FromInts({kBool, {}}, {text == "True"});
  const auto [digits, dtype] = Split(text);
  if (dtype ? dtype->is_integer() : IsWhole(digits)) return ParseInteger(digits, dtype);
  return ParseReal(digits, real_dtype.value_or(dtype.value_or(kFloat32)));
}

}  // namespace

bool IsPlainName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string ScalarText(const Tensor& scalar) {
  const DType dtype = scalar.dtype();
  if (dtype.is_bool()) return scalar.GetInt(0) != 0 ? "True" : "False";
  if (dtype == kInt32) return ShortestText(scalar.GetInt(0));
  if (dtype == kFloat32) return ShortestText(static_cast<float>(scalar.GetDouble(0))) + "f";
  const std::string_view suffix = std::ranges::find(kSuffixes, dtype, &Suffix::dtype)->text;
  if (dtype.is_float()) return absl::StrCat(ShortestText(scalar.GetDouble(0)), suffix);
  return dtype.is_signed() ? absl::StrCat(scalar.GetInt(0), suffix)
                           : absl::StrCat(static_cast<uint64_t>(scalar.GetInt(0)), suffix);
}

bool HasExactText(const Tensor& tensor) {
  if (!tensor.shape().empty()) return false;
  const absl::StatusOr<Tensor> read = ParseScalar(ScalarText(tensor));
  return read.ok() && *read == tensor;
}

bool IsScalarWord(std::string_view word) {
  const auto [digits, dtype] = Split(word);
  return word == "True" || word == "False" ||
         ((digits == "inf" || digits == "nan") && dtype.value_or(kFloat32).is_float());
}

absl::StatusOr<Tensor> ParseScalar(std::string_view text) { return Parse(text, std::nullopt); }

std::string RealText(double value) { return ShortestText(value) + "f"; }

absl::StatusOr<Tensor> ParseWideScalar(std::string_view text) { return Parse(text, kFloat64); }

}  // namespace tenon::graph
