#include "compiler/onnx/ml/parameters.h"

#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"

namespace tenon::onnx_import {

std::optional<Tensor> FindTensor(Node& node, const std::string& name) {
  const std::optional<Expr> found = node.Find<Expr>(name);
  if (!found) return std::nullopt;
  if (const auto* weight = (*found)->As<graph::Weight>()) {
    const absl::StatusOr<MappedFile> file = node.extents().constants().blobs().Read(weight->blob);
    node.Fail(file.status());
    if (!file.ok()) return std::nullopt;
    return Tensor((*found)->type.tensor, std::string(file->bytes()));
  }
  absl::StatusOr<Tensor> value = node.extents().constants().Evaluate(*found);
  node.Fail(value.status());
  if (!value.ok()) return std::nullopt;
  return *std::move(value);
}

Doubles NumbersOf(Node& node, const std::string& name) {
  Doubles numbers = node.Find<Doubles>(name).value_or(Doubles());
  for (const std::string& each : {name, name + "_as_tensor"}) {
    const std::optional<Tensor> tensor = FindTensor(node, each);
    if (!tensor || tensor->element_count() == 0) continue;
    if (!numbers.empty()) node.Fail(InputError("it has both ", name, " and ", each));
    numbers = tensor->ToDoubles();
  }
  return numbers;
}

void RefuseStrings(Node& node, const std::string& name) {
  const auto strings = node.Find<std::vector<std::string>>(name);
  if (!strings || strings->empty()) return;
  node.Fail(Unsupported("it has ", name,
                        ", and strings are not supported; train it on integers in their place"));
}

Value Weight(Node& node, const Tensor& value) {
  return node.Keep(
      graph::ImportConstant(value.type(), value.bytes(), node.extents().constants().blobs()));
}

Value Weight(Node& node, const std::string& name, const Doubles& numbers, const TensorType& type) {
  if (!Validate(type).ok() || type.element_count() != std::ssize(numbers)) {
    return node.Keep(InputError("its ", name, " must have the shape ", ShapeText(type.shape),
                                ", and there are ", numbers.size()));
  }
  return Weight(node, Tensor::FromDoubles(type, numbers));
}

}  // namespace tenon::onnx_import
