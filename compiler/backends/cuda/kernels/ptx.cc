#include "compiler/backends/cuda/kernels/ptx.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/backends/gpu/loops/primitives.h"

namespace tenon::backends::ptx {

Expr Pure(const std::string& text, DType result, Exprs operands) {
  return loop::PrimitiveCall(absl::StrCat(kPure, text), result, std::move(operands));
}

Expr Ordered(const std::string& text, DType result, Exprs operands) {
  return loop::PrimitiveCall(absl::StrCat(kOrdered, text), result, std::move(operands));
}

Expr Updated(const std::string& text, Exprs operands) {
  const DType result = operands[0]->dtype;
  return loop::PrimitiveCall(absl::StrCat(kUpdating, text), result, std::move(operands));
}

Stmt Run(const std::string& text, Exprs operands) {
  return Evaluate(Ordered(text, kBool, std::move(operands)));
}

Stmt Fill(const Buffer& buffer, double value) {
  return loop::Unrolled("i", IntValue(buffer->shape[0]), [&](const Expr& i) {
    return Store(buffer, {i}, loop::Constant(buffer->dtype, value));
  });
}

Buffer Registers(std::string name, DType dtype, int64_t count) {
  return loop::MakeBuffer(std::move(name), dtype, {count}, "local");
}

Stmt AllocateAll(const std::vector<Buffer>& buffers, Stmt body) {
  for (const Buffer& buffer : buffers) body = Allocate(buffer, body);
  return body;
}

Expr SharedAddress(const Buffer& buffer, const Expr& index) {
  return loop::PrimitiveCall(kAddress, kUInt32, {Load(buffer, {index})});
}

Expr GlobalAddress(const Expr& load) { return loop::PrimitiveCall(kAddress, kUInt64, {load}); }

Expr InBlock(const Expr& address, const Expr& rank) {
  return Pure("mapa.shared::cluster.u32 $r, $0, $1;", kUInt32, {address, Word(rank)});
}

Expr BlockCount() { return Cast(loop::kIndex, Pure("mov.u32 $r, %nctaid.x;", kUInt32, {})); }

Expr WarpOf(const Expr& thread) {
  const Expr first = Ordered("shfl.sync.idx.b32 $r, $0, 0, 31, -1;", kUInt32,
                             {Word(FloorDiv(thread, loop::kWarpLanes))});
  return FloorMod(Cast(loop::kIndex, first), 32);  // For the simplifier, which then has its range.
}

Expr IsElected() {
  return Ne(Ordered("{ .reg .pred p; elect.sync _|p, -1; selp.u32 $r, 1, 0, p; }", kUInt32),
            Word(0));
}

Stmt SyncWarp() { return Run("bar.warp.sync -1;"); }

Expr Exp2(const Expr& power) { return Pure("ex2.approx.ftz.f32 $r, $0;", kFloat32, {power}); }

Expr Pack(DType dtype, const Expr& first, const Expr& second) {
  return Pure(absl::StrCat("cvt.rn.", dtype == kFloat16 ? "f16" : "bf16", "x2.f32 $r, $1, $0;"),
              kUInt32, {first, second});
}

}  // namespace tenon::backends::ptx
