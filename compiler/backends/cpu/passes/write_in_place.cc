#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/passes/splice.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Primitive;
using graph::Role;

const Primitive* StaticKernelOf(const Expr& call) {
  if (!IsKernelCall(*call) || HasOpenExtent(call->operands[0]->type)) return nullptr;
  const Primitive* const kernel = call->operands[0]->As<Primitive>();
  const auto is_unfit = [](const Expr& each) {
    return TouchesEmptyTensor(*each) || TouchesOpenExtent(*each);
  };
  return std::ranges::any_of(CallsOf(*kernel), is_unfit) ? nullptr : kernel;
}

// Whether all that it does is to put its arguments in their places.
bool OnlyPlaces(const Primitive& kernel) {
  const Expr& call = kernel.body;
  if (CallsOf(kernel).size() != 1) return false;
  return call->Calls(Role::kJoin) ||
         (call->Calls("nn.pad") && call->attributes().Text("pad_mode") == "constant" &&
          call->operands[1]->Is<graph::Literal>() &&
          std::ranges::min(call->attributes().List("pad_width")) >= 0);
}

// Whether it stores row by row, and so is as fast where the rows lie apart.
bool StoresRows(const Primitive& kernel) {
  return std::ranges::any_of(CallsOf(kernel), [](const Expr& call) {
    return call->Calls(Role::kConvolution) || call->Calls(Role::kWinograd) ||
           call->Calls(Role::kPool) || call->Calls("packed.matmul");
  });
}

// Whether `call` is a kernel's, which computes more of the model's operator that `step` belongs to.
bool IsPartOf(const graph::Node& step, const graph::Node& call) {
  return IsKernelCall(call) &&
         std::ranges::any_of(CallsOf(*call.operands[0]->As<Primitive>()),
                             [&](const Expr& each) { return ops::AreOneOperator(*each, step); });
}

}  // namespace

absl::StatusOr<Expr> WriteInPlace(const Expr& function, OwnsDevice owns) {
  const graph::Exprs order = PostOrder(function);
  const auto varying = VaryingNodes(order);
  const graph::Users users = UsersOf(order);
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> ops::Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    const Primitive* const kernel = StaticKernelOf(call);
    if (kernel == nullptr || !owns(call->device) || !OnlyPlaces(*kernel)) return call;
    bool gains = false;
    Splice splice;
    ops::Built body = splice.Inline(call, [&](size_t i, const Expr& argument) -> ops::Built {
      const Expr& given = original->operands[i + 1];
      const Primitive* const producer = StaticKernelOf(argument);
      if (producer == nullptr || !StoresRows(*producer) || users.at(given).size() > 1 ||
          !varying.contains(given.get()) || argument->device != call->device)
        return splice.Pass(argument);
      gains = true;
      return splice.Inline(argument);
    });
    if (!gains) return call;
    // A convolution's own padding now belongs to the layer before, so that profiles and checks do
    // not take the two layers for one.
    const auto is_its_own = [&](const Expr& user) { return IsPartOf(*kernel->body, *user); };
    if (body.ok() && (*body)->Calls("nn.pad") &&
        std::ranges::any_of(users.at(original), is_its_own)) {
      const graph::Node& pad = **body;
      body = ops::Builder(pad.operands[0]->origin)("nn.pad", {pad.operands[0], pad.operands[1]},
                                                   pad.attributes());
    }
    return std::move(splice).Finish(body);
  });
}

}  // namespace tenon::backends
