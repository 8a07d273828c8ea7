#include "runner/devices/cuda/emulator/tensor_maps.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cuda/emulator/arithmetic.h"

namespace tenon::runner::ptx {
namespace {

// Of each CUtensorMapDataType that sm_90 has.
constexpr std::string_view kElementTypes[] = {"u8",  "u16", "u32",  "s32", "u64", "s64", "f16",
                                              "f32", "f64", "bf16", "f32", "f32", "f32"};
constexpr uint32_t kSignature = 0x70616d74;
constexpr uint32_t kAlignment = 16;
constexpr uint32_t kMaxBoxExtent = 256;
constexpr uint32_t kMaxPixels = 1024;
constexpr uint32_t kMaxStep = 8;
constexpr uint64_t kMaxBoxBytes = 228 << 10;

// The bytes of a TensorMap. Axis 0 is the contiguous one.
struct Fields {
  int64_t Extent(size_t axis) const { return int64_t{last[axis]} + 1; }

  uint32_t signature;
  uint8_t rank;
  uint8_t element_type;
  uint8_t element_bytes;
  uint8_t swizzle;
  bool is_im2col;
  uint64_t address;
  std::array<uint64_t, kMaxRank> strides;
  std::array<uint32_t, kMaxRank> last;
  std::array<uint16_t, kMaxRank> box;  // Of im2col, the channels and the pixels.
  std::array<uint8_t, kMaxRank> steps;
  // Of im2col, from axis 1 on.
  std::array<int16_t, kMaxRank - 2> lower_corner;
  std::array<int16_t, kMaxRank - 2> upper_corner;
};
static_assert(sizeof(Fields) <= sizeof(cuda::TensorMap));

template <typename T>
absl::Status CheckRange(std::string_view what, T value, int64_t least, int64_t most) {
  if (std::cmp_greater_equal(value, least) && std::cmp_less_equal(value, most))
    return absl::OkStatus();
  return InputError("a tensor map's ", what, " must be from ", least, " to ", most, ", and is ",
                    value);
}

absl::Status CheckAlignment(std::string_view what, uint64_t bytes) {
  if (bytes % kAlignment == 0) return absl::OkStatus();
  return InputError("a tensor map's ", what, " must be a multiple of 16 bytes, and is ", bytes);
}

absl::StatusOr<Fields> FieldsOf(const TensorArguments& tensor, int least_rank) {
  TENON_RETURN_IF_ERROR(
      CheckRange("element type", tensor.element_type, 0, std::ssize(kElementTypes) - 1));
  TENON_RETURN_IF_ERROR(CheckRange("rank", tensor.rank, least_rank, kMaxRank));
  TENON_RETURN_IF_ERROR(CheckRange("swizzle", tensor.swizzle, 0, 3));
  TENON_RETURN_IF_ERROR(CheckRange("promotion", tensor.promotion, 0, 3));
  TENON_RETURN_IF_ERROR(CheckAlignment("address", tensor.address));
  if (tensor.interleave != 0 || tensor.fill != 0)
    return InputError("the emulator knows no tensor map that is interleaved or fills with NaN");
  Fields fields{.signature = kSignature,
                .rank = static_cast<uint8_t>(tensor.rank),
                .element_type = static_cast<uint8_t>(tensor.element_type),
                .element_bytes = static_cast<uint8_t>(BytesOf(kElementTypes[tensor.element_type])),
                .swizzle = static_cast<uint8_t>(tensor.swizzle == 0 ? 0 : 16 << tensor.swizzle),
                .address = tensor.address};
  for (uint32_t axis = 0; axis < tensor.rank; ++axis) {
    TENON_RETURN_IF_ERROR(CheckRange("extent", tensor.extents[axis], 1, int64_t{1} << 32));
    TENON_RETURN_IF_ERROR(CheckRange("element stride", tensor.steps[axis], 1, kMaxStep));
    fields.last[axis] = tensor.extents[axis] - 1;
    fields.steps[axis] = tensor.steps[axis];
    if (axis == 0) continue;
    fields.strides[axis] = tensor.strides[axis - 1];
    TENON_RETURN_IF_ERROR(CheckAlignment("stride", fields.strides[axis]));
    TENON_RETURN_IF_ERROR(CheckRange("stride", fields.strides[axis], 0, (int64_t{1} << 40) - 1));
  }
  return fields;
}

uint64_t RowCount(const Fields& fields) {
  if (fields.is_im2col) return fields.box[1];
  uint64_t rows = 1;
  for (size_t axis = 1; axis < fields.rank; ++axis)
    rows *= DivideRoundingUp(fields.box[axis], fields.steps[axis]);
  return rows;
}

absl::Status Encode(const Fields& fields, cuda::TensorMap* map) {
  const uint32_t row_bytes = fields.box[0] * fields.element_bytes;
  TENON_RETURN_IF_ERROR(CheckAlignment("row", row_bytes));
  if (fields.swizzle != 0)
    TENON_RETURN_IF_ERROR(CheckRange("swizzled row, in bytes,", row_bytes, 1, fields.swizzle));
  TENON_RETURN_IF_ERROR(
      CheckRange("box, in bytes,", row_bytes * RowCount(fields), 1, kMaxBoxBytes));
  if (reinterpret_cast<uintptr_t>(map) % alignof(cuda::TensorMap) != 0)
    return InputError("a tensor map must be aligned to 64 bytes");
  *map = {};
  std::memcpy(map->opaque.data(), &fields, sizeof(fields));
  return absl::OkStatus();
}

using Point = std::array<int64_t, kMaxRank>;

Box::Row RowAt(const Fields& fields, const Point& point) {
  const int64_t first = std::max<int64_t>(point[0], 0);
  const int64_t end = std::min(point[0] + fields.box[0], fields.Extent(0));
  if (first >= end) return {};
  uint64_t address = fields.address + first * fields.element_bytes;
  for (size_t axis = 1; axis < fields.rank; ++axis) {
    if (point[axis] < 0 || point[axis] >= fields.Extent(axis)) return {};
    address += point[axis] * fields.strides[axis];
  }
  return {address, static_cast<uint32_t>((first - point[0]) * fields.element_bytes),
          static_cast<uint32_t>((end - first) * fields.element_bytes)};
}

}  // namespace

absl::Status EncodeTiled(const TensorArguments& tensor, const uint32_t* box, cuda::TensorMap* map) {
  TENON_ASSIGN_OR_RETURN(Fields fields, FieldsOf(tensor, 1));
  for (uint32_t axis = 0; axis < tensor.rank; ++axis) {
    TENON_RETURN_IF_ERROR(CheckRange("box extent", box[axis], 1, kMaxBoxExtent));
    fields.box[axis] = box[axis];
  }
  return Encode(fields, map);
}

absl::Status EncodeIm2col(const TensorArguments& tensor, const int* lower_corner,
                          const int* upper_corner, uint32_t channels, uint32_t pixels,
                          cuda::TensorMap* map) {
  TENON_ASSIGN_OR_RETURN(Fields fields, FieldsOf(tensor, 3));
  TENON_RETURN_IF_ERROR(CheckRange("count of channels", channels, 1, kMaxBoxExtent));
  TENON_RETURN_IF_ERROR(CheckRange("count of pixels", pixels, 1, kMaxPixels));
  fields.is_im2col = true;
  fields.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels)};
  // The coordinates of a corner share 16 bits.
  const int limit = 1 << (16 / (tensor.rank - 2) - 1);
  for (uint32_t i = 0; i < tensor.rank - 2; ++i) {
    TENON_RETURN_IF_ERROR(CheckRange("lower corner", lower_corner[i], -limit, limit - 1));
    TENON_RETURN_IF_ERROR(CheckRange("upper corner", upper_corner[i], -limit, limit - 1));
    if (lower_corner[i] >= fields.Extent(i + 1) + upper_corner[i])
      return InputError("a tensor map's corners leave no pixel between them");
    fields.lower_corner[i] = static_cast<int16_t>(lower_corner[i]);
    fields.upper_corner[i] = static_cast<int16_t>(upper_corner[i]);
  }
  return Encode(fields, map);
}

absl::StatusOr<Box> FindBox(const cuda::TensorMap& map, std::span<const int64_t> coordinates,
                            std::span<const int64_t> offsets) {
  Fields fields;
  std::memcpy(&fields, map.opaque.data(), sizeof(fields));
  if (fields.signature != kSignature || fields.element_type >= std::size(kElementTypes))
    return InputError("is given what is no tensor map");
  if (fields.rank != coordinates.size() || fields.is_im2col == offsets.empty())
    return InputError("is given a tensor map of another rank or mode");
  if (coordinates[0] * fields.element_bytes % kAlignment != 0)
    return InputError("starts at element ", coordinates[0], ", which is not aligned to 16 bytes");
  Box box{static_cast<uint32_t>(fields.box[0] * fields.element_bytes), fields.swizzle};
  box.type = kElementTypes[fields.element_type];
  if (box.row_bytes < box.swizzle)
    return InputError("has rows shorter than their swizzle, which the emulator does not know");

  // The point counts through the axes from 1 on. Each wraps around from `end` to `first`.
  Point point{};
  std::ranges::copy(coordinates, point.begin());
  Point first = point;
  Point end{};
  for (size_t axis = 1; axis < fields.rank; ++axis)
    end[axis] = fields.is_im2col ? INT64_MAX : point[axis] + fields.box[axis];
  for (size_t i = 0; i < offsets.size(); ++i) {
    first[i + 1] = fields.lower_corner[i];
    end[i + 1] = fields.Extent(i + 1) + fields.upper_corner[i];
    if (point[i + 1] < first[i + 1] || point[i + 1] >= end[i + 1])
      return InputError("starts at a pixel that is outside its tensor map's corners");
    if (offsets[i] >> (16 / offsets.size()) != 0)
      return InputError("cannot have an offset of ", offsets[i]);
  }
  box.rows.resize(RowCount(fields));
  for (Box::Row& row : box.rows) {
    Point shifted = point;
    for (size_t i = 0; i < offsets.size(); ++i) shifted[i + 1] += offsets[i];
    row = RowAt(fields, shifted);
    for (size_t axis = 1; axis < fields.rank; ++axis) {
      point[axis] += fields.steps[axis];
      if (point[axis] < end[axis]) break;
      point[axis] = first[axis];
    }
  }
  return box;
}

}  // namespace tenon::runner::ptx
