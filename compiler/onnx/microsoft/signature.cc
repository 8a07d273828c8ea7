#include "compiler/onnx/microsoft/signature.h"

#include <utility>

#include "base/status.h"

namespace tenon::onnx_import::microsoft {
namespace {

absl::Status CheckDType(const Parameter& parameter, const Expr& input) {
  const auto require = [&](bool fits, std::string_view wanted) {
    return fits ? absl::OkStatus()
                : InputError("its ", parameter.name, " must hold ", wanted, ", and is ",
                             input->type);
  };
  const DType dtype = input->dtype();
  switch (parameter.holds) {
    case Holds::kAnything:
      break;
    case Holds::kFloats:
      return require(dtype.is_float(), "floats");
    case Holds::kIntegers:
      return require(dtype.is_integer(), "integers");
    case Holds::kBytes:
      return require(dtype == kInt8 || dtype == kUInt8, "int8 or uint8");
    case Holds::kBools:
      return require(dtype.is_bool(), "bools");
  }
  return absl::OkStatus();
}

absl::Status CheckInput(const Parameter& parameter, const Expr& input) {
  if (input == nullptr) {
    return parameter.presence == Parameter::Presence::kRequired
               ? InputError("its input ", parameter.name, " is missing")
               : absl::OkStatus();
  }
  if (parameter.presence == Parameter::Presence::kRefused)
    return Unsupported("its input ", parameter.name, " is not supported");
  if (parameter.rank != Parameter::kAnyRank && parameter.rank != input->rank()) {
    return InputError("its ", parameter.name, " must have rank ", parameter.rank, ", and is ",
                      input->type);
  }
  return CheckDType(parameter, input);
}

}  // namespace

Converter Checked(std::string_view op_type, std::vector<Parameter> parameters,
                  std::function<Built(Node&)> convert) {
  const int count = static_cast<int>(parameters.size());
  return {op_type, 0, count,
          [parameters = std::move(parameters), convert = std::move(convert)](Node& node) -> Built {
            for (size_t i = 0; i < parameters.size(); ++i) {
              TENON_RETURN_IF_ERROR(
                  CheckInput(parameters[i], node.HasInput(i) ? node.input(i) : nullptr));
            }
            return convert(node);
          }};
}

Value Shaped(Value value, std::string_view name, const Extents& shape) {
  if (value.rank() != std::ssize(shape) || SurelyDiffer(value.shape(), shape)) {
    return value.composer().Keep(InputError("its ", name, " must have the shape ",
                                            ShapeText(ToShape(shape)), ", and is ",
                                            value.expr()->type));
  }
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    value = value.WithExtent(axis, shape[axis]);
  return value;
}

Value Single(const Value& value, std::string_view name) {
  if (!SurelyDiffer(value.count(), 1)) return value.Reshape({});
  return value.composer().Keep(
      InputError("its ", name, " must be one number, and is ", value.expr()->type));
}

int64_t CountAttribute(Node& node, std::string_view name, int64_t fallback) {
  const int64_t count = node.Int(name, fallback);
  if (count >= 1 && count <= INT32_MAX) return count;
  node.Fail(InputError("its attribute ", name, " must be an integer from 1 to ", INT32_MAX));
  return 1;
}

void RequireDefault(Node& node, std::string_view name, int64_t value) {
  if (node.Int(name, value) != value)
    node.Fail(Unsupported("its attribute ", name, " is supported only if it is ", value));
}

}  // namespace tenon::onnx_import::microsoft
