#ifndef TENON_COMPILER_OPS_ACTIVATION_H_
#define TENON_COMPILER_OPS_ACTIVATION_H_

// The activation functions that a recurrent layer may name.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/loop/expr.h"

namespace tenon::ops {

struct Activation {
  loop::Expr operator()(const loop::Expr& x) const {
    return formula(x, Like(x, alpha.value_or(0)), Like(x, beta.value_or(0)));
  }

  std::string_view name;
  loop::Expr (*formula)(const loop::Expr& x, const loop::Expr& alpha, const loop::Expr& beta);
  // Those that it has.
  std::optional<double> alpha;
  std::optional<double> beta;
};

// With its default parameters. Names are ONNX's, in lower case.
absl::StatusOr<Activation> FindActivation(std::string_view name);

// A list such as "sigmoid, leakyrelu 0.1, affine 2 -1".
absl::StatusOr<std::vector<Activation>> ParseActivations(std::string_view text);
std::string ToText(const std::vector<Activation>& activations);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_ACTIVATION_H_
