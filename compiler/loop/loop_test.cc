#include <cstdint>
#include <iterator>
#include <random>
#include <string>

#include "base/testing/testing.h"
#include "compiler/loop/expr.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/stmt.h"
#include "compiler/loop/text.h"
#include "compiler/loop/walk.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::loop {
namespace {

TEST(Fold, WrapsIntegersToTheirWidth) {
  EXPECT_EQ(AsInt(IntConstant(kInt8, 100) + IntConstant(kInt8, 100)), -56);
  EXPECT_EQ(AsInt(IntConstant(kUInt8, 1) - IntConstant(kUInt8, 2)), 255);
  EXPECT_EQ(AsInt(Expr(INT64_MAX) * 2), -2);
  EXPECT_EQ(AsInt(Lt(IntConstant(kUInt64, 1), IntConstant(kUInt64, -1))), 1);
}

TEST(Fold, DividesAsEachOperatorSays) {
  EXPECT_EQ(AsInt(Expr(-7) / 2), -3);
  EXPECT_EQ(AsInt(Binary(BinaryOp::kMod, -7, 2)), -1);
  EXPECT_EQ(AsInt(FloorDiv(-7, 2)), -4);
  EXPECT_EQ(AsInt(FloorMod(7, -2)), -1);
  EXPECT_EQ(AsInt(FloorDiv(7, 0)), 0);
  EXPECT_EQ(AsInt(Expr(INT64_MIN) / -1), INT64_MIN);
}

TEST(Fold, RoundsFloatsToTheirType) {
  EXPECT_EQ((Constant(kFloat32, 0x1p24) + Constant(kFloat32, 1))->real, 0x1p24);
  EXPECT_EQ((Constant(kFloat64, 0x1p24) + Constant(kFloat64, 1))->real, 0x1p24 + 1);
}

TEST(Fold, AppliesIdentitiesToIntegersAlone) {
  const Expr n = Variable("n");
  EXPECT_TRUE((n * 1 + 0).Is(n));
  EXPECT_EQ(AsInt(n * 0), 0);
  EXPECT_EQ(ToText(Variable("x", kFloat32) * Constant(kFloat32, 0)), "(x: float32*0f32)");
}

TEST(Fold, LeavesABadIndexToBeReported) {
  EXPECT_EQ(AsInt(CheckedIndex(-1, 5, 0)), 4);
  EXPECT_EQ(ToText(CheckedIndex(5, 5, 0)), "@tir.checked_index(5, 5, 0, dtype=int64)");
}

class SimplifyTest : public testing::Test {
 protected:
  SimplifyTest() {
    simplifier_.Assume(o_, Interval{0, 3});
    simplifier_.Assume(i_, Interval{0, 7});
  }

  std::string Simplified(const Expr& expr) const { return ToBriefText(simplifier_.Simplify(expr)); }

  Expr RandomIndex(std::mt19937& random, int depth) const {
    constexpr int64_t kNumbers[] = {-8, -3, -1, 0, 1, 2, 3, 4, 6, 8, 16, 24, int64_t{1} << 62};
    const Expr number = kNumbers[random() % std::size(kNumbers)];
    if (depth == 0) return Exprs{o_, i_, o_ * 8 + i_, number}[random() % 4];
    const Expr a = RandomIndex(random, depth - 1);
    const Expr b = RandomIndex(random, static_cast<int>(random() % depth));
    const Exprs choices = {a + b,
                           a - b,
                           a * b,
                           a * number + b,
                           FloorDiv(a, number),
                           FloorMod(a, number),
                           FloorDiv(a, number) * number + FloorMod(a, number) + b,
                           Min(a, b),
                           Max(a, b),
                           Select(Lt(a, b), a, number),
                           Select(Or(Eq(a, number), Le(b, a)), b, number)};
    return choices[random() % choices.size()];
  }

  const Expr o_ = Variable("o");
  const Expr i_ = Variable("i");
  Simplifier simplifier_;
};

TEST_F(SimplifyTest, RemovesDivisionsAndDecidesComparisons) {
  const Expr flat = o_ * 8 + i_;
  EXPECT_EQ(Simplified(FloorDiv(flat, 8)), "o");
  EXPECT_EQ(Simplified(FloorMod(flat, 8)), "i");
  EXPECT_EQ(Simplified(FloorDiv(flat, 16)), "floordiv(o, 2)");
  EXPECT_EQ(Simplified(FloorDiv(i_, 3) * 3 + FloorMod(i_, 3)), "i");
  EXPECT_EQ(Simplified(Lt(flat, 32)), "True");
  EXPECT_EQ(Simplified(Lt(flat, 31)), "(((o*8) + i) < 31)");
  EXPECT_EQ(Simplified(i_ + 2 + o_ * 3 - 1), "(((o*3) + i) + 1)");
}

TEST_F(SimplifyTest, LeavesWhatMayOverflow) {
  const Expr n = Variable("n");
  EXPECT_EQ(Simplified(FloorDiv(n * 4, 4)), "floordiv((n*4), 4)");
  EXPECT_EQ(Simplified(Lt(n, n + 1)), "(n < (n + 1))");
}

TEST_F(SimplifyTest, KeepsTheValuesOfRandomExpressionsWithinTheirRanges) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Expr original = RandomIndex(random, 1 + trial % 4);
    const Expr simplified = simplifier_.Simplify(original);
    const Interval range = simplifier_.RangeOf(original).value_or(Interval{INT64_MIN, INT64_MAX});
    for (int point = 0; point < 32; ++point) {
      const Exprs values = {point / 8, point % 8};
      const int64_t value = IntValue(Substitute(original, {o_, i_}, values));
      ASSERT_EQ(IntValue(Substitute(simplified, {o_, i_}, values)), value)
          << ToText(original) << " became " << ToText(simplified);
      ASSERT_TRUE(range.min <= value && value <= range.max) << ToText(original);
    }
  }
}

class PassTest : public testing::Test {
 protected:
  // y[row, lane] = element(row, lane), with vectorized lanes.
  std::string Optimized(absl::FunctionRef<Expr(const Expr&, const Expr&)> element) const {
    const Stmt body = For("row", 2, LoopKind::kSerial, [&](const Expr& row) {
      return For("lane", 4, LoopKind::kVectorized,
                 [&](const Expr& lane) { return Store(y_, {row, lane}, element(row, lane)); });
    });
    return ToText(Optimize({"f", {x_, y_}, body}).value().body);
  }

  const Buffer x_ = MakeBuffer("x", kFloat32, {4, 2});
  const Buffer y_ = MakeBuffer("y", kFloat32, {2, 4});
};

TEST_F(PassTest, VectorizesIntoRampsAndBroadcasts) {
  EXPECT_EQ(Optimized([&](const Expr& row, const Expr& lane) {
              return Load(x_, {lane, row}) + Load(x_, {0, row});
            }),
            "for row in 0..2 {\n"
            "  y[ramp((row*4), 1, 4)] = (x[ramp(row, 2, 4)] + broadcast(x[row], 4))\n"
            "}\n");
}

TEST_F(PassTest, KeepsLanesThatBranchApartSerial) {
  EXPECT_EQ(Optimized([&](const Expr& row, const Expr& lane) {
              return IfThenElse(Lt(lane, 3), Load(x_, {lane + 1, row}), Constant(kFloat32, 0));
            }),
            "for row in 0..2 {\n"
            "  for lane in 0..4 {\n"
            "    y[((row*4) + lane)] = "
            "@tir.if_then_else((lane < 3), x[((row + (lane*2)) + 2)], 0f32, dtype=float32)\n"
            "  }\n"
            "}\n");
}

TEST_F(PassTest, VerifyNamesWhatIsOutOfScope) {
  const Expr i = Variable("i");
  const Stmt copy = Store(y_, {0, i}, Load(x_, {i, 0}));
  const Stmt loop = For(i, 4, LoopKind::kSerial, copy);
  EXPECT_THAT(Verify({"f", {y_}, Allocate(x_, loop)}), IsOk());
  EXPECT_THAT(Verify({"f", {y_}, loop}), IsInputFaultWith("f: x is used where it is not defined"));
  EXPECT_THAT(Verify({"f", {x_, y_}, Seq({loop, copy})}), IsInputFaultWith("f: i is used"));
}

}  // namespace
}  // namespace tenon::loop
