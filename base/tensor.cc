#include "base/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "base/coded/types.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 48;

static_assert(std::endian::native == std::endian::little);

// A plain cast is undefined for what does not fit.
int64_t Truncated(double value) {
  if (std::isnan(value)) return 0;
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

double DecodeFloat(DType dtype, uint64_t bits) {
  if (dtype == kFloat64) return std::bit_cast<double>(bits);
  if (dtype == kFloat32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype.is_coded()) return FormatOf(dtype).ValueOf(static_cast<uint8_t>(bits));
  if (dtype == kBFloat16) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return static_cast<double>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
}

uint64_t EncodeFloat(DType dtype, double value) {
  if (dtype == kFloat64) return std::bit_cast<uint64_t>(value);
  if (dtype.is_coded()) return FormatOf(dtype).CodeOf(value);
  const auto rounded = static_cast<float>(RoundTo(dtype, value));
  if (dtype == kFloat32) return std::bit_cast<uint32_t>(rounded);
  if (dtype == kBFloat16) return std::bit_cast<uint32_t>(rounded) >> 16;
  return std::bit_cast<uint16_t>(static_cast<_Float16>(rounded));
}

uint64_t ReadBits(std::string_view bytes, DType dtype, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes.data() + index * dtype.bytes(), dtype.bytes());
  return bits;
}

void WriteBits(std::string& bytes, DType dtype, int64_t index, uint64_t bits) {
  if (dtype.bits < 8) bits &= (1U << dtype.bits) - 1;
  std::memcpy(bytes.data() + index * dtype.bytes(), &bits, dtype.bytes());
}

}  // namespace

int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

std::string ShapeText(std::span<const int64_t> shape) {
  const auto format = [](std::string* out, int64_t extent) {
    absl::StrAppend(out, extent == kOpenExtent ? "?" : absl::StrCat(extent));
  };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", format), "]");
}

std::string TensorType::ToString() const { return absl::StrCat(dtype, ShapeText(shape)); }

bool IsOpen(const TensorType& type) { return std::ranges::count(type.shape, kOpenExtent) > 0; }

absl::Status Validate(const TensorType& type) {
  if (type.rank() > kMaxRank) {
    return InputError("a tensor has ", type.rank(), " axes; the limit is ", kMaxRank);
  }
  int64_t bytes = type.dtype.bytes();
  for (const int64_t extent : type.shape) {
    if (extent < 0) return InputError(type, " has an extent that is open or negative");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes) || bytes > kMaxBytes) {
      return InputError(type, " is too large; the limit is 2^48 bytes");
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateOpen(TensorType type) {
  std::ranges::replace(type.shape, kOpenExtent, 1);
  return Validate(type);
}

Tensor::Tensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes(), '\0') {}

Tensor::Tensor(TensorType type, std::string bytes)
    : type_(std::move(type)), bytes_(std::move(bytes)) {
  CHECK_EQ(std::ssize(bytes_), type_.bytes());
}

Tensor Tensor::FromDoubles(TensorType type, const std::vector<double>& values) {
  Tensor tensor(std::move(type));
  CHECK_EQ(std::ssize(values), tensor.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.SetDouble(i, values[i]);
  return tensor;
}

Tensor Tensor::FromInts(TensorType type, const std::vector<int64_t>& values) {
  Tensor tensor(std::move(type));
  CHECK_EQ(std::ssize(values), tensor.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.SetInt(i, values[i]);
  return tensor;
}

double Tensor::GetDouble(int64_t index) const {
  const uint64_t bits = ReadBits(bytes_, dtype(), index);
  if (dtype().is_float()) return DecodeFloat(dtype(), bits);
  return dtype() == kUInt64 ? static_cast<double>(bits) : static_cast<double>(GetInt(index));
}

int64_t Tensor::GetInt(int64_t index) const {
  const uint64_t bits = ReadBits(bytes_, dtype(), index);
  if (dtype().is_float()) return Truncated(DecodeFloat(dtype(), bits));
  return WrapTo(dtype(), static_cast<int64_t>(bits));
}

void Tensor::SetDouble(int64_t index, double value) {
  if (dtype().is_float()) {
    WriteBits(bytes_, dtype(), index, EncodeFloat(dtype(), value));
  } else {
    SetInt(index, dtype().is_bool() ? int64_t{value != 0} : Truncated(value));
  }
}

void Tensor::SetInt(int64_t index, int64_t value) {
  WriteBits(bytes_, dtype(), index,
            dtype().is_float() ? EncodeFloat(dtype(), static_cast<double>(value))
                               : static_cast<uint64_t>(WrapTo(dtype(), value)));
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = GetDouble(i);
  return values;
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> values(element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = GetInt(i);
  return values;
}

}  // namespace tenon
