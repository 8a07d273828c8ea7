#include <algorithm>
#include <unordered_map>

#include "compiler/backends/gpu/passes/join.h"
#include "compiler/backends/gpu/passes/passes.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;

// A GPU has a thread for each of so many elements, so work that is repeated takes no longer.
constexpr int64_t kSmall = 128 << 10;
constexpr size_t kMostUsers = 4;
// The calls of a kernel, each counted as often as it is read. That is the size of its expression.
constexpr int64_t kMostReads = 96;

bool IsSmall(const Expr& node) {
  if (!IsKernelCall(*node)) return false;
  const graph::Primitive& kernel = *node->operands[0]->As<graph::Primitive>();
  return std::ranges::all_of(CallsOf(kernel),
                             [](const Expr& call) {
                               return call->op().fusion <= graph::Fusion::kInjective &&
                                      !call->op().loops && !TouchesOpenExtent(*call) &&
                                      !TouchesEmptyTensor(*call);
                             }) &&
         node->type.tensor.element_count() <= kSmall;
}

bool IsShort(const graph::Primitive& kernel) {
  std::unordered_map<Expr, int64_t> reads;
  for (const Expr& call : CallsOf(kernel)) {
    int64_t count = 1;
    for (const Expr& operand : call->operands) count += reads[operand];
    if ((reads[call] = count) > kMostReads) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<Expr> JoinSmallKernels(const Expr& function, OwnsDevice owns) {
  const auto is_producer = [](const Expr& producer, const Exprs& users) {
    return IsSmall(producer) && users.size() <= kMostUsers && std::ranges::all_of(users, IsSmall);
  };
  return JoinKernels(function, owns, {IsSmall, is_producer, IsShort});
}

}  // namespace tenon::backends
