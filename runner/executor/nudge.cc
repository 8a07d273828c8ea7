#include "runner/executor/nudge.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::runner {
namespace {

// A larger weight would take long to move, and much memory.
constexpr int64_t kMostWeightElements = 1 << 16;

bool CanMove(DType dtype) { return dtype.is_float() && !dtype.is_coded(); }

double SizeOf(Nudge nudge, DType dtype) {
  if (dtype == kFloat16) return 0x1p-9;
  if (dtype == kBFloat16) return 0x1p-6;
  if (nudge.is_coarse) return 0x1p-14;
  return dtype == kFloat32 ? 0x1p-20 : 0x1p-49;
}

double NextFactor(Nudge nudge, DType dtype, std::mt19937& random) {
  return 1 + ((random() + nudge.turn) % 2 == 0 ? 1 : -1) * SizeOf(nudge, dtype);
}

bool IsMatrixOfBytes(const v1::Tensor& constant) {
  const absl::StatusOr<TensorType> type = FromProto(constant.type());
  return type.ok() && type->dtype.is_integer() && type->dtype.bits == 8 && type->rank() >= 2;
}

}  // namespace

std::vector<Tensor> Nudged(std::vector<Tensor> inputs, const std::vector<Port>& ports,
                           Nudge nudge) {
  std::mt19937 random(nudge.turn / 2);
  for (size_t index = 0; index < inputs.size(); ++index) {
    Tensor& input = inputs[index];
    if (!CanMove(input.dtype()) || ports[index].bound_value) continue;
    for (int64_t i = 0; i < input.element_count(); ++i)
      input.SetDouble(i, input.GetDouble(i) * NextFactor(nudge, input.dtype(), random));
  }
  return inputs;
}

absl::StatusOr<bool> NudgeWeights(v1::Manifest& manifest, const BlobSource& blobs, Nudge nudge) {
  auto& constants = *manifest.mutable_program()->mutable_constants();
  if (std::ranges::none_of(constants, IsMatrixOfBytes)) return false;
  std::mt19937 random(nudge.turn / 2);
  for (v1::Tensor& constant : constants) {
    TENON_ASSIGN_OR_RETURN(const TensorType type, CheckedType(constant));
    if (!CanMove(type.dtype) || type.element_count() > kMostWeightElements) continue;
    TENON_ASSIGN_OR_RETURN(Tensor weight, FromProto(constant, blobs));
    for (int64_t i = 0; i < weight.element_count(); ++i) {
      // A whole number has no rounding error, and may be a count or a zero point.
      if (const double value = weight.GetDouble(i); value != std::round(value))
        weight.SetDouble(i, value * NextFactor(nudge, type.dtype, random));
    }
    constant = ToProto(weight);
  }
  return true;
}

}  // namespace tenon::runner
