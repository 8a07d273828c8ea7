#include "compiler/ops/chain.h"

#include "compiler/ops/registry.h"

namespace tenon::ops {

Link Link::Of(const graph::Attributes& attributes) {
  return {attributes.Int("axis"), attributes.Int("stride"), attributes.Int("reach"),
          attributes.Int("padding")};
}

graph::Attributes Link::attributes() const {
  return {{"axis", axis}, {"stride", stride}, {"reach", reach}, {"padding", padding}};
}

std::vector<graph::Op> ChainOps() {
  return {{
      .name = kLink,
      .arity = 1,
      .fusion = graph::Fusion::kElementwise,
      .role = graph::Role::kLink,
      .attributes = {{"axis", 0, true}, {"stride", 1}, {"reach", 1}, {"padding", 0}},
      .infer = [](const graph::TypeQuery& query) { return query.arguments[0]; },
      .compute = [](const graph::ComputeQuery& query) { return query.arguments[0]; },
      .internal = true,
  }};
}

}  // namespace tenon::ops
