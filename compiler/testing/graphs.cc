#include "compiler/testing/graphs.h"

#include <random>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_join.h"
#include "base/blobs/digest.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/registry.h"

namespace tenon::test {

using graph::Expr;

Expr Input(std::string name, Shape shape, DType dtype) {
  return graph::MakeVariable(std::move(name), {dtype, std::move(shape)});
}

Expr AbsentWeight(Shape shape) {
  const TensorType type{kFloat32, std::move(shape)};
  return graph::MakeWeight(type, {Digest(type.ToString()), type.bytes()});
}

Expr Float(double value) { return ops::Scalar(kFloat32, value); }

Expr Op(std::string_view name, graph::Exprs arguments, graph::Attributes attributes,
        std::string origin) {
  const graph::Op* op = ops::Find(name);
  CHECK(op != nullptr) << "there is no operator " << name;
  const ops::Built call =
      MakeOpCall(*op, std::move(arguments), std::move(attributes), {.name = std::move(origin)});
  CHECK_OK(call.status());
  return *call;
}

Expr FunctionOf(const Expr& body) {
  graph::Exprs parameters = PostOrder(body);
  std::erase_if(parameters, [](const Expr& node) { return !node->Is<graph::Variable>(); });
  return graph::MakeFunction(std::move(parameters), body);
}

std::vector<std::string> KernelsOf(const graph::Expr& fused) {
  std::vector<std::string> kernels;
  for (const graph::Expr& node : PostOrder(fused)) {
    const auto* primitive = node->As<graph::Primitive>();
    if (primitive == nullptr) continue;
    std::vector<std::string_view> names;
    for (const graph::Expr& call : CallsOf(*primitive)) names.push_back(call->op().name);
    kernels.push_back(absl::StrJoin(names, " "));
  }
  return kernels;
}

Tensor Floats(Shape shape, const std::vector<double>& values) {
  return Tensor::FromDoubles({kFloat32, std::move(shape)}, values);
}

Tensor RandomTensor(const TensorType& type, uint32_t seed) {
  std::mt19937 random(seed);
  Tensor tensor(type);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    if (type.dtype.is_float()) {
      tensor.SetDouble(i, static_cast<double>(random()) * 0x1p-31 - 1);
    } else {
      tensor.SetInt(i, static_cast<int64_t>(random() % 9) - 4);
    }
  }
  return tensor;
}

}  // namespace tenon::test
