#include "compiler/ops/activation.h"

#include <algorithm>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/ops/formulas.h"

namespace tenon::ops {
namespace {

using X = const loop::Expr&;
using loop::Expr;

Expr Exp(X x) { return Call(loop::Intrinsic::kExp, {x}); }
Expr Tanh(X x) { return Call(loop::Intrinsic::kTanh, {x}); }
Expr Relu(X x) { return Max(x, Like(x, 0)); }
Expr OnePlus(X x) { return x + Like(x, 1); }

// Below 0, exp(x) - 1 is tanh(x / 2) (exp(x) + 1), which does not cancel.
Expr Elu(X x, X alpha, X /*beta*/) {
  return Select(Lt(x, Like(x, 0)), Tanh(x * Like(x, 0.5)) * OnePlus(Exp(x)) * alpha, x);
}

constexpr Activation kActivations[] = {
    {"relu", [](X x, X, X) { return Relu(x); }},
    {"tanh", [](X x, X, X) { return Tanh(x); }},
    {"sigmoid", [](X x, X, X) { return Like(x, 1) / OnePlus(Exp(Like(x, 0) - x)); }},
    {"softsign", [](X x, X, X) { return x / OnePlus(Abs(x)); }},
    {"softplus", [](X x, X, X) { return Relu(x) + formulas::Log1p(Exp(Like(x, 0) - Abs(x))); }},
    {"leakyrelu", [](X x, X a, X) { return Select(Lt(x, Like(x, 0)), x * a, x); }, 0.01},
    {"thresholdedrelu", [](X x, X a, X) { return Select(Lt(a, x), x, Like(x, 0)); }, 1},
    {"elu", Elu, 1},
    {"affine", [](X x, X a, X b) { return x * a + b; }, 1, 0},
    {"scaledtanh", [](X x, X a, X b) { return Tanh(x * b) * a; }, 1, 1},
    {"hardsigmoid", [](X x, X a, X b) { return Min(Relu(x * a + b), Like(x, 1)); }, 0.2, 0.5},
};

}  // namespace

absl::StatusOr<Activation> FindActivation(std::string_view name) {
  const auto* found = std::ranges::find(kActivations, name, &Activation::name);
  if (found != std::end(kActivations)) return *found;
  return Unsupported("its activation \"", absl::CHexEscape(name), "\" is not supported");
}

absl::StatusOr<std::vector<Activation>> ParseActivations(std::string_view text) {
  std::vector<Activation> activations;
  for (const std::string_view entry : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::vector<std::string_view> words = absl::StrSplit(entry, ' ', absl::SkipEmpty());
    TENON_ASSIGN_OR_RETURN(Activation activation, FindActivation(words[0]));
    for (size_t i = 1; i < words.size(); ++i) {
      std::optional<double>& parameter = i == 1 ? activation.alpha : activation.beta;
      if (i > 2 || !parameter || !absl::SimpleAtod(words[i], &*parameter))
        return InputError("its activation ", activation.name, " has wrong parameters");
    }
    activations.push_back(activation);
  }
  return activations;
}

std::string ToText(const std::vector<Activation>& activations) {
  std::string text;
  for (const Activation& activation : activations) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", activation.name);
    for (const std::optional<double>& parameter : {activation.alpha, activation.beta}) {
      if (parameter) absl::StrAppendFormat(&text, " %.9g", *parameter);
    }
  }
  return text;
}

}  // namespace tenon::ops
