// Products and look-ups whose weights have few bits, and whose other operands are floats.

#include <optional>
#include <vector>

#include "base/status.h"
#include "compiler/loop/fold.h"
#include "compiler/onnx/coded.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/packed_weights.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

int64_t ReadBits(Node& node) {
  const int64_t bits = node.Int("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8) return bits;
  node.Fail(Unsupported("its bits may be 2, 4 or 8"));
  return 8;
}

int64_t ReadBlockSize(Node& node, int64_t fallback = 0) {
  const int64_t size = CountAttribute(node, "block_size", fallback);
  if (size < 16 || (size & (size - 1)) != 0)
    node.Fail(InputError("its block_size must be a power of two from 16"));
  return size;
}

// Older files have these tensors flat, so only the count of their elements matters.
Value AsRows(const Value& value, std::string_view name, int64_t rows, int64_t width) {
  if (!SurelyDiffer(value.count(), rows * width)) return value.Reshape({rows, width});
  return value.composer().Keep(InputError("its ", name, " must hold ", rows, " rows of ", width,
                                          ", and is ", value.expr()->type));
}

absl::Status CheckPacked(const Value& value, std::string_view name) {
  if (value.dtype() == kUInt8) return absl::OkStatus();
  return InputError("its ", name, " must hold uint8, and is ", value.expr()->type);
}

Built MatMulNBits(Node& node) {
  enum Input : uint8_t { kA, kB, kScales, kZeros, kColumnBlocks, kBias };
  RequireDefault(node, "weight_prepacked");
  // Each level allows less precision, and demands none. Only bytes are faster.
  constexpr int64_t kLevelOfBytes = 4;
  const bool allows_bytes = node.Int("accuracy_level", 0) == kLevelOfBytes;
  const int64_t depth = CountAttribute(node, "K");
  const int64_t width = CountAttribute(node, "N");
  const int64_t bits = ReadBits(node);
  const int64_t block_size = ReadBlockSize(node);
  TENON_RETURN_IF_ERROR(node.status());
  TENON_RETURN_IF_ERROR(CheckPacked(node[kB], "B"));
  const int64_t blocks = loop::CeilDivide(depth, block_size);
  PackedWeights weights = {bits, block_size,
                           AsRows(node[kB], "B", width, blocks * block_size * bits / 8),
                           AsRows(node[kScales], "scales", width, blocks)};
  if (node.HasInput(kZeros)) {
    const bool is_packed = !node[kZeros].dtype().is_float();
    if (is_packed) TENON_RETURN_IF_ERROR(CheckPacked(node[kZeros], "zero_points"));
    weights.zeros = AsRows(node[kZeros], "zero_points", width,
                           is_packed ? loop::CeilDivide(blocks * bits, 8) : blocks);
  }
  // It may go on to the end of the last block.
  if (node.HasInput(kColumnBlocks))
    weights.column_blocks = Shaped(node[kColumnBlocks].Slice(0, 0, depth), "g_idx", {depth});
  Value a = node[kA];
  if (allows_bytes && a.dtype() == kFloat32 && !weights.column_blocks)
    a = a.Apply("coarsen", {}, {{"block_size", block_size}});
  const Value y = MatMul(a, Unpack(weights, depth).Transpose({1, 0}));
  if (!node.HasInput(kBias)) return y;
  return (y.Promote() + Shaped(node[kBias], "bias", {width}).Promote()).Cast(y.dtype());
}

// What the sixteen codes of bitsandbytes stand for, in units of their block's largest magnitude.
std::vector<double> CodeBook(bool is_normal_float) {
  if (is_normal_float) {
    return {
        -1,        -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0,
        0.0795803, 0.1609302,  0.2461123,   0.33791524,  0.44070983,  0.562617,    0.72295684,   1};
  }
  std::vector<double> values;
  for (const double sign : {1, -1}) {
    for (const double magnitude : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0})
      values.push_back(sign * magnitude / 12);
  }
  return values;
}

// Its blocks run on from row to row, and the first of a byte's weights is in its high bits.
Built MatMulBnb4(Node& node) {
  node.Ignore("training_mode");
  const int64_t depth = CountAttribute(node, "K");
  const int64_t width = CountAttribute(node, "N");
  const int64_t block_size = ReadBlockSize(node);
  const int64_t type = node.Int("quant_type", -1);
  if (type != 0 && type != 1) return InputError("its quant_type must be 0, for FP4, or 1, for NF4");
  TENON_RETURN_IF_ERROR(CheckPacked(node[1], "B"));
  const int64_t count = depth * width;
  const int64_t bytes = loop::CeilDivide(count, 2);
  const int64_t blocks = loop::CeilDivide(count, block_size);
  const Value codes = BitFields(AsRows(node[1], "B", bytes, 1), 4)
                          .Slice(1, -1, INT64_MIN, -1)
                          .Reshape({2 * bytes})
                          .Pad(0, 0, blocks * block_size - 2 * bytes)
                          .Reshape({blocks, block_size});
  const Value scales = AsRows(node[2], "absmax", blocks, 1).Promote();
  const Value weights =
      (node.Table(scales.dtype(), {16}, CodeBook(type == 1)).Take(0, codes) * scales)
          .Reshape({blocks * block_size})
          .Part(0, 0, count)
          .Reshape({width, depth})
          .Cast(node[2].dtype());
  return MatMul(node[0], node.Flag("transB", true) ? weights.Transpose({1, 0}) : weights);
}

// GatherBlockQuantized on ONNX's own int4 or uint4, whose shape counts elements and not bytes. Its
// default zero point is 0.
Built GatherNibbles(Node& node) {
  enum Input : uint8_t { kData, kIndices, kScales, kZeros };
  const Value data = node[kData];
  if ((data.dtype() != kInt4 && data.dtype() != kUInt4) || ReadBits(node) != 4)
    return InputError("its data must hold uint8, or else int4 or uint4 with 4 bits");
  const int64_t block_size = ReadBlockSize(node, 128);
  const int64_t axis = data.Axis(node.Int("gather_axis", 0));
  const int64_t blocked = data.Axis(node.Int("quantize_axis", 1));
  TENON_RETURN_IF_ERROR(node.status());
  Extents shape = data.shape();
  shape[blocked] = CeilDivide(shape[blocked], block_size);

  const Extent count = data.extent(axis);
  const Value given = node[kIndices].Cast(kInt64);
  const Value indices = Where(given < 0, given + count, given);
  const Value inside = Max(Min(indices, count - 1), 0);
  const auto pick = [&](const Value& parameter, std::string_view name) {
    const Value blocks = Shaped(parameter, name, shape);
    if (blocked == axis) return blocks.Take(axis, inside / Real(block_size));
    return blocks.Take(axis, inside)
        .Take(blocked < axis ? blocked : blocked - data.rank(),
              node.Ramp(data.extent(blocked)) / Real(block_size));
  };
  Value rows = Decoded(Gathered(data, axis, inside)).Cast(kFloat32);
  if (node.HasInput(kZeros)) {
    if (node[kZeros].dtype() != data.dtype())
      return InputError("its zero_points must hold ", data.dtype(), ", as its data does");
    rows = rows - pick(Decoded(node[kZeros]), "zero_points").Cast(kFloat32);
  }
  rows = rows * pick(node[kScales], "scales").Cast(kFloat32);
  return Where(((0 <= indices) & (indices < count)).Widen(data.rank() - 1 - axis), rows, 0)
      .Cast(node[kScales].dtype());
}

// It picks packed rows and unpacks those, so that the table stays packed.
Built GatherBlockQuantized(Node& node) {
  enum Input : uint8_t { kData, kIndices, kScales, kZeros };
  if (IsCoded(node.input(kIndices)) || IsCoded(node.input(kScales)))
    return InputError("its indices and its scales must be of types that are not only for storage");
  if (IsCoded(node.input(kData))) return GatherNibbles(node);
  const Value data = node[kData];
  const int64_t bits = ReadBits(node);
  const int64_t block_size = ReadBlockSize(node, 128);
  const int64_t axis = data.Axis(node.Int("gather_axis", 0));
  const int64_t last = data.rank() - 1;
  if (data.Axis(node.Int("quantize_axis", 1)) != last || axis == last)
    node.Fail(Unsupported("its quantize_axis must be the last, and its gather_axis another"));
  TENON_RETURN_IF_ERROR(node.status());
  TENON_RETURN_IF_ERROR(CheckPacked(data, "data"));
  const int64_t columns = data.FixedExtent(last) * (8 / bits);
  const int64_t blocks = loop::CeilDivide(columns, block_size);

  const Extent count = data.extent(axis);
  const Value given = node[kIndices].Cast(kInt64);
  const Value indices = Where(given < 0, given + count, given);
  const auto pick = [&](Input input, std::string_view name, const Extent& width) {
    Extents shape = data.shape();
    shape.back() = width;
    return Shaped(node[input], name, shape).Take(axis, indices);
  };
  PackedWeights rows = {bits, block_size, data.Take(axis, indices),
                        pick(kScales, "scales", blocks)};
  if (node.HasInput(kZeros)) {
    TENON_RETURN_IF_ERROR(CheckPacked(node[kZeros], "zero_points"));
    rows.zeros = pick(kZeros, "zero_points", loop::CeilDivide(blocks * bits, 8));
  }
  // An index that is out of range gives zeros.
  return Where(((0 <= indices) & (indices < count)).Widen(last - axis), Unpack(rows, columns), 0);
}

}  // namespace

Converters LowBitConverters() {
  using enum Holds;
  return {
      Checked("MatMulNBits",
              {{"A", kFloats},
               {"B"},
               {"scales", kFloats},
               Optional({"zero_points"}),
               Optional({"g_idx", kIntegers, 1}),
               Optional({"bias", kFloats, 1})},
              MatMulNBits),
      Checked("MatMulBnb4", {{"A", kFloats}, {"B"}, {"absmax", kFloats}}, MatMulBnb4),
      Checked("GatherBlockQuantized",
              {{"data"}, {"indices", kIntegers}, {"scales", kFloats}, Optional({"zero_points"})},
              GatherBlockQuantized),
  };
}

}  // namespace tenon::onnx_import::microsoft
