#include "compiler/ops/extent_formula.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace tenon::ops {
namespace {

using loop::Expr;

// It bounds the depth of the result, and so of whatever recurses on that.
constexpr int kMaxFactors = 1000;

struct Function {
  std::string_view name;
  Expr (*combine)(const Expr&, const Expr&);  // From left to right.
};

constexpr Function kFunctions[] = {
    {"div", loop::FloorDiv},
    {"mod", loop::FloorMod},
    {"min", loop::Min},
    {"max", loop::Max},
    {"mul", [](const Expr& a, const Expr& b) { return a * b; }},
    {"equal", [](const Expr& a, const Expr& b) { return Select(Eq(a, b), 1, 0); }},
    {"broadcast", loop::BroadcastExtents},
};

class FormulaParser {
 public:
  FormulaParser(std::string_view text, const loop::Exprs& variables)
      : rest_(text), variables_(variables) {}

  absl::StatusOr<Expr> Whole() {
    TENON_ASSIGN_OR_RETURN(Expr sum, Sum());
    if (!rest_.empty()) return Unexpected();
    return sum;
  }

 private:
  absl::Status Unexpected() const {
    return InputError("its formula cannot be read, ", rest_.size(), " characters from the end");
  }

  bool Accept(std::string_view symbol) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, symbol);
  }

  absl::StatusOr<Expr> Sum() {
    Expr sum = 0;
    do {
      Expr product = 1;
      do {
        TENON_ASSIGN_OR_RETURN(const Expr factor, Factor());
        product = product * factor;
      } while (Accept("*"));
      sum = sum + product;
    } while (Accept("+"));
    return sum;
  }

  absl::StatusOr<Expr> Factor() {
    if (++factors_ > kMaxFactors)
      return InputError("its formula has more than ", kMaxFactors, " parts");
    for (const Function& function : kFunctions) {
      if (Accept(function.name)) return Arguments(function);
    }
    const bool is_variable = Accept("x");
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("-0123456789"));
    int64_t number = 0;
    if (!absl::SimpleAtoi(digits, &number)) return Unexpected();
    rest_.remove_prefix(digits.size());
    if (!is_variable) return number;
    if (number >= 0 && number < std::ssize(variables_)) return variables_[number];
    return InputError("its formula uses x", number, ", and it has ", variables_.size(),
                      " arguments");
  }

  absl::StatusOr<Expr> Arguments(const Function& function) {
    if (!Accept("(")) return Unexpected();
    TENON_ASSIGN_OR_RETURN(Expr result, Sum());
    while (Accept(",")) {
      TENON_ASSIGN_OR_RETURN(const Expr next, Sum());
      result = function.combine(result, next);
    }
    if (!Accept(")")) return Unexpected();
    return result;
  }

  std::string_view rest_;
  const loop::Exprs& variables_;
  int factors_ = 0;
};

}  // namespace

absl::StatusOr<Expr> ParseExtentFormula(std::string_view text, const loop::Exprs& variables) {
  return FormulaParser(text, variables).Whole();
}

}  // namespace tenon::ops
