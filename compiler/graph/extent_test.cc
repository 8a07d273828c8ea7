#include "compiler/graph/extent.h"

#include <gtest/gtest.h>

#include <random>

#include "compiler/graph/extent_variables.h"

namespace tenon::graph {
namespace {

TEST(Extent, EqualFormulasHaveOneForm) {
  const Extent b = Extent::Symbol();
  const Extent n = Extent::Symbol();
  EXPECT_EQ((n - 1) / 2 + 1, (n + 1) / 2);
  EXPECT_EQ(((n + 1) / 2 + 1) / 2, (n + 3) / 4);
  EXPECT_EQ(b * n * 384 / (n * 32), b * 12);
  EXPECT_EQ((b + 1) * (n + 2) / (n + 2), b + 1);
  EXPECT_EQ(n * 8 % 4, 0);
  EXPECT_EQ(n - Min(n, 1), Max(n - 1, 0));
  EXPECT_EQ(Min(n, INT64_MAX), n);
  EXPECT_EQ(Max(n + INT64_MIN, -1), -1);
  EXPECT_EQ(Min(Min(n, 512), 512), Min(512, n));
  EXPECT_EQ(IsEqual(n, -1), 0);
  EXPECT_EQ(IsLess(n, n + 1), 1);
  EXPECT_EQ(Broadcast(Broadcast(b, n), b), Broadcast(n, b));
  EXPECT_NE(b, n);
  EXPECT_NE(n / 2 * 2, n);
  EXPECT_TRUE(SurelyDiffer(n, n + 1));
  EXPECT_FALSE(SurelyDiffer(n, b));
}

// A symbol's typical value is one that it may have, so the typical value of a normal form is that
// of the formula which it came from.
TEST(Extent, ANormalFormKeepsTheValueAndTheRange) {
  using Operation = Extent (*)(const Extent&, const Extent&);
  const Operation operations[] = {operator+, operator-, operator*, operator/, operator%,
                                  Min,       Max,       IsEqual,   IsLess};
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    Extents open;
    Extents fixed;
    for (int i = 0; i < 6; ++i) {
      const auto value = static_cast<int64_t>(random() % 9);
      open.push_back(i < 3 ? Extent::Symbol(value) : value - 2);
      fixed.emplace_back(open.back().typical());
    }
    for (int step = 0; step < 12; ++step) {
      const Operation operation = operations[random() % std::size(operations)];
      const size_t a = random() % open.size();
      const size_t b = random() % open.size();
      // n / n is 1, though n may be 0.
      if (fixed[b] == 0 && operation == operations[3]) continue;
      open.push_back(operation(open[a], open[b]));
      fixed.push_back(operation(fixed[a], fixed[b]));
      if (std::abs(fixed.back().least()) > 1e6) break;
      ASSERT_EQ(open.back().typical(), fixed.back().typical()) << "in trial " << trial;
      ASSERT_LE(open.back().least(), fixed.back().least()) << "in trial " << trial;
      ASSERT_GE(open.back().most(), fixed.back().most()) << "in trial " << trial;
    }
  }
}

TEST(Extent, AFormulaThatDoublesAtEachStepStaysSmall) {
  Extent extent = Extent::Symbol(5);
  for (int step = 0; step < 200; ++step) extent = Max(extent, 3) / 3 + Min(extent, 7) % 5 + 3;
  EXPECT_LT(extent.size(), 1000);
}

TEST(ExtentVariables, ReadsBackWhatARuleComputes) {
  const Extent n = Extent::Symbol();
  ExtentVariables variables;
  const loop::Expr x = variables.ExprOf(n + 1);
  EXPECT_TRUE(x.Is(variables.ExprOf(1 + n)));
  EXPECT_EQ(variables.ExtentOf(FloorDiv(x * 4 - 4, 2)), n * 2);
  EXPECT_EQ(variables.ExtentOf(loop::Variable("other")), std::nullopt);
}

}  // namespace
}  // namespace tenon::graph
