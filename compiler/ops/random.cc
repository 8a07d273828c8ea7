// Random numbers, by the counter-based generator Philox4x32-10 (Salmon, Moraes, Dror and Shaw,
// 2011).
//
// A number is a function of its position and of a key, in integer arithmetic alone. So it is an
// ordinary formula, which fuses, and gives the same on every device and under every schedule. The
// built-in "vm.draw_key" makes the key at run time: see Instruction.DrawKey in bytecode.proto.

#include <array>
#include <cmath>
#include <cstdint>

#include "base/status.h"
#include "compiler/ops/extents.h"
#include "compiler/ops/registry.h"

namespace tenon::ops {
namespace {

using graph::SymbolicType;
using loop::BinaryOp;
using loop::Expr;
using loop::IntConstant;

Expr ShiftRight(const Expr& x, int64_t bits) {
  return Binary(BinaryOp::kShiftRight, x, IntConstant(x->dtype, bits));
}
Expr Word(int64_t value) { return IntConstant(kUInt64, value); }
Expr Low(const Expr& x) { return And(x, Word(UINT32_MAX)); }
Expr High(const Expr& x) { return ShiftRight(x, 32); }

// Each word is the low half of a uint64, whose other half means nothing. A processor multiplies
// vectors of those as they are, where narrower words would be shuffled in every round.
std::array<Expr, 4> Philox(std::array<Expr, 4> counter, std::array<Expr, 2> key) {
  constexpr int kRounds = 10;
  const auto mix = [](const Expr& a, const Expr& b, const Expr& c) {
    return Binary(BinaryOp::kXor, a, Binary(BinaryOp::kXor, b, c));
  };
  for (int round = 0; round < kRounds; ++round) {
    const Expr a = Low(counter[0]) * Word(0xD2511F53);
    const Expr b = Low(counter[2]) * Word(0xCD9E8D57);
    counter = {mix(High(b), counter[1], key[0]), b, mix(High(a), counter[3], key[1]), a};
    key = {key[0] + Word(0x9E3779B9), key[1] + Word(0xBB67AE85)};
  }
  return counter;
}

// The bits of a significand, with the one that is implied.
int PrecisionOf(DType dtype) {
  if (dtype.is_half()) return dtype == kFloat16 ? 11 : 8;
  return dtype == kFloat32 ? 24 : 53;
}

absl::StatusOr<SymbolicType> InferUniform(const graph::TypeQuery& query) {
  const SymbolicType& key = query.arguments[0];
  if (key.ToTensorType() != TensorType{kUInt64, {3}})
    return InputError("its key must be uint64[3]");
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseDType(query.attributes.Text("dtype")));
  if (!dtype.is_float()) return InputError("its dtype must be a floating-point one");
  TENON_ASSIGN_OR_RETURN(const Expr count, ExtentIn(query.arguments[1]));
  return SymbolicType{dtype, {count}};
}

// Multiples of 2^-precision from 0 to below 1, which the dtype holds exactly.
te::Tensor ComputeUniform(const graph::ComputeQuery& query) {
  const te::Tensor& key = query.arguments[0];
  const int precision = PrecisionOf(*ParseDType(query.attributes.Text("dtype")));
  return te::Compute(query.name, query.shape, [&](const loop::Exprs& index) {
    const Expr position = Cast(kUInt64, index[0]);
    const std::array<Expr, 4> words =
        Philox({position, High(position), key({2}), key({1})}, {key({0}), High(key({0}))});
    const Expr whole =
        precision <= 32
            ? Cast(kFloat32, Cast(kInt32, ShiftRight(Cast(kUInt32, words[0]), 32 - precision)))
            : Cast(kFloat64,
                   ShiftRight(words[0] * Word(int64_t{1} << 32) + Low(words[1]), 64 - precision));
    return Cast(query.dtype, whole * Like(whole, std::ldexp(1, -precision)));
  });
}

}  // namespace

std::vector<graph::Op> RandomOps() {
  return {{
      .name = "random.uniform",
      .arity = 2,
      .fusion = graph::Fusion::kInjective,
      .attributes = {{"dtype", "float32"}},
      .infer = InferUniform,
      .compute = ComputeUniform,
      .data_arguments = 1,
  }};
}

}  // namespace tenon::ops
