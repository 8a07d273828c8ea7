#include "compiler/loop/passes.h"

#include <functional>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "compiler/loop/math.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

struct Pass {
  std::string_view name;
  std::function<Stmt(const Stmt& body)> run;
};

std::vector<Pass> Passes(NativeCasts native) {
  return {
      {"flatten", FlattenAccesses},
      // After flattening, which lets the divisions of a reshape cancel.
      {"simplify", [](const Stmt& body) { return Simplifier().Simplify(body); }},
      {"widen_halves", WidenHalves},
      {"expand_half_casts", [=](const Stmt& body) { return ExpandHalfCasts(body, native); }},
      {"expand_math", [](const Stmt& body) { return RewriteExprs(body, ExpandMath); }},
      // Last: the simplifier works on scalars, and a load is dense only if its index is linear.
      {"vectorize", Vectorize},
  };
}

}  // namespace

Stmt FlattenAccesses(const Stmt& body) {
  return RewriteAccesses(body, [](Access& access) {
    if (access.indices.size() != 1)
      access.indices = {FlatIndex(access.indices, access.buffer->shape)};
  });
}

absl::StatusOr<Function> Optimize(Function function, NativeCasts native) {
  TENON_RETURN_IF_ERROR(Verify(function));
  for (const Pass& pass : Passes(native)) {
    function.body = pass.run(function.body);
    if (const absl::Status broken = Verify(function); !broken.ok()) {
      return absl::InternalError(absl::StrCat("after ", pass.name, ": ", broken.message()));
    }
  }
  return function;
}

}  // namespace tenon::loop
