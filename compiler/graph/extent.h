#ifndef TENON_COMPILER_GRAPH_EXTENT_H_
#define TENON_COMPILER_GRAPH_EXTENT_H_

// Extents that are known only at run time, as formulas in one normal form.
//
// An extent is a polynomial with integer factors. Its unknowns are symbols, and the few operations
// that no polynomial spells: quotients, max(x, 0), x == 0, and the result of a broadcast. So
// (h - 1) / 2 + 1 is (h + 1) / 2, half of that again is (h + 3) / 4, and b * n * 384 / (n * 32) is
// 12 * b. Formulas with one normal form are equal for every value of their symbols. The converse
// does not always hold, so nothing may rely on two extents being different.

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/tensor.h"
#include "compiler/loop/expr.h"

namespace tenon::graph {

// Any integer, not only one that a tensor could have as an extent. It is cheap to copy.
class Extent {
 public:
  Extent() = default;
  template <std::integral Integer>
  Extent(Integer value) : constant_(static_cast<int64_t>(value)) {}  // NOLINT(*-explicit-*)

  // A new unknown, from 0 to loop::kMaxExtent.
  static Extent Symbol(int64_t typical = loop::kTypicalExtent);

  // Arithmetic of the loop IR on integers and bools. `leaf` gives the value of whatever is not such
  // arithmetic, or nothing, and then so does this.
  static std::optional<Extent> Of(const loop::Expr& expr,
                                  absl::FunctionRef<std::optional<Extent>(const loop::Expr&)> leaf);

  std::optional<int64_t> constant() const;
  bool is_open() const { return sum_ != nullptr; }
  bool is_symbol() const;

  // Its value when each symbol has its typical one. That may choose a tile, and never a result.
  int64_t typical() const;

  // Bounds of its values.
  double least() const;
  double most() const;

  // The number of operations in its formula.
  int size() const;

  // The same formula, known not to be negative.
  Extent AsNatural() const;

  // As the "extent" operator spells it. `name_of` gets each unknown, and may give nothing for one
  // that is no symbol, which is then spelt out.
  std::string Formula(absl::FunctionRef<std::optional<std::string>(const Extent&)> name_of) const;

  // Whether both have one normal form.
  bool operator==(const Extent& other) const { return Compare(other) == 0; }

  // An order for containers, which has nothing to do with size.
  struct Before {
    bool operator()(const Extent& a, const Extent& b) const { return a.Compare(b) < 0; }
  };

  // An open one prints as "?".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Extent& extent) {
    sink.Append(extent.is_open() ? "?" : std::to_string(extent.constant_));
  }

 private:
  friend class ExtentAlgebra;
  struct Sum;

  int Compare(const Extent& other) const;

  int64_t constant_ = 0;
  std::shared_ptr<const Sum> sum_;  // The terms that are not constant. Null if there is none.
};

using Extents = std::vector<Extent>;

Extent operator+(const Extent& a, const Extent& b);
Extent operator-(const Extent& a, const Extent& b);
Extent operator*(const Extent& a, const Extent& b);

// These round down. A constant divisor of 0 gives 0.
Extent operator/(const Extent& a, const Extent& b);
Extent operator%(const Extent& a, const Extent& b);
inline Extent CeilDivide(const Extent& a, const Extent& b) { return (a + b - 1) / b; }

Extent Min(const Extent& a, const Extent& b);
Extent Max(const Extent& a, const Extent& b);

// Truth is 1 and falsehood 0.
Extent IsEqual(const Extent& a, const Extent& b);
Extent IsLess(const Extent& a, const Extent& b);
Extent Select(const Extent& condition, const Extent& a, const Extent& b);

// What two extents broadcast to, if they do: whichever is not 1.
Extent Broadcast(const Extent& a, const Extent& b);

// Whether the two are unequal whatever their symbols are.
inline bool SurelyDiffer(const Extent& a, const Extent& b) { return IsEqual(a, b) == 0; }
bool SurelyDiffer(const Extents& a, const Extents& b);

Extent Product(std::span<const Extent> factors);

// Each open extent becomes a new symbol.
Extents ToExtents(const Shape& shape);

// Each extent that is not constant becomes kOpenExtent.
Shape ToShape(const Extents& extents);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_EXTENT_H_
