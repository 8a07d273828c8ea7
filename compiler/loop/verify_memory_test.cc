#include "compiler/loop/verify_memory.h"

#include "base/testing/testing.h"
#include "compiler/loop/walk.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::loop {
namespace {

using Element = absl::FunctionRef<Expr(const Expr&)>;

class VerifyMemoryTest : public testing::Test {
 protected:
  Function Of(const Stmt& body) const { return {"f", {x_, y_, open_}, body, {n_}}; }

  // y[i] = element(i).
  Function Map(Element element) const {
    return Of(
        For("i", 8, LoopKind::kSerial, [&](const Expr& i) { return Store(y_, {i}, element(i)); }));
  }

  // y[place(i) + j] = 0, for 2 values of i on threads of their own, and `count` of j.
  Function Scatter(LoopKind kind, Element place, int64_t count) const {
    const Expr i = Variable("i");
    const Stmt row = For("j", count, LoopKind::kSerial,
                         [&](const Expr& j) { return Store(y_, {place(i) + j}, 0); });
    return Of(For(i, 2, kind, row, kind == LoopKind::kBound ? "threadIdx.x" : ""));
  }

  const Expr n_ = Variable("n");
  const Buffer x_ = MakeBuffer("x", kIndex, {8});
  const Buffer y_ = MakeBuffer("y", kIndex, {8}, "", "f.py:3:5");
  const Buffer open_ = MakeBuffer("open", kIndex, {n_});
};

TEST_F(VerifyMemoryTest, NamesTheIterationThatLeavesItsBuffer) {
  EXPECT_THAT(
      VerifyBounds(Map([&](const Expr& i) { return Load(x_, {i + 1}); })),
      IsInputFaultWith("f.py:3:5: error: y reads x[8] when i = 7, and x has the shape [8]"));
  EXPECT_THAT(VerifyBounds(Map([&](const Expr& i) { return Load(x_, {6 - i}); })),
              IsInputFaultWith("y reads x[-1] when i = 7"));
  EXPECT_THAT(VerifyBounds(Of(Store(y_, {Ramp(2, 2, 4)}, Broadcast(0, 4)))),
              IsInputFaultWith("a write to y["));
}

TEST_F(VerifyMemoryTest, FollowsGuards) {
  const auto guarded = [&](int64_t limit) {
    return Map([&](const Expr& i) { return IfThenElse(Lt(i, limit), Load(x_, {i + 2}), 0); });
  };
  EXPECT_THAT(VerifyBounds(guarded(6)), IsOk());
  EXPECT_THAT(VerifyBounds(guarded(7)), IsInputFaultWith("x[8] when i = 6"));
}

TEST_F(VerifyMemoryTest, TriesASharedLoadUnderEachGuard) {
  const auto element = [&](const Expr& i) {
    const Expr before = Load(x_, {i - 1});
    return IfThenElse(Lt(0, i), before, before + 1);
  };
  EXPECT_THAT(VerifyBounds(Map(element)), IsInputFaultWith("x[-1] when i = 0"));
}

TEST_F(VerifyMemoryTest, ProvesAFaultForEverySize) {
  const Stmt shift =
      For("i", n_, LoopKind::kSerial, [&](const Expr& i) { return Store(open_, {i + 1}, i); });
  EXPECT_THAT(VerifyBounds(Of(shift)), IsInputFaultWith("a write to open[n] when i = (n - 1)"));
}

TEST_F(VerifyMemoryTest, LeavesToRunTimeWhatDependsOnSizes) {
  const auto needed = VerifyBounds(Map([&](const Expr& i) { return Load(open_, {i}); })).value();
  ASSERT_EQ(needed.size(), 1);
  EXPECT_EQ(AsInt(Substitute(needed[0].condition, {n_}, {7})), 0);
  EXPECT_EQ(AsInt(Substitute(needed[0].condition, {n_}, {8})), 1);
}

TEST_F(VerifyMemoryTest, ClaimsNothingAboutData) {
  EXPECT_THAT(VerifyMemory(Map([&](const Expr& i) { return Load(x_, {Load(x_, {i})}); })), IsOk());
  EXPECT_THAT(VerifyIndependence(Scatter(
                  LoopKind::kParallel, [&](const Expr& i) { return Load(x_, {i}); }, 1)),
              IsOk());
}

TEST_F(VerifyMemoryTest, FindsIterationsThatWriteOneElement) {
  const auto halves = [](const Expr& i) { return FloorDiv(i, 2); };
  const auto rows = [](const Expr& i) { return i * 3; };
  EXPECT_THAT(VerifyIndependence(Scatter(LoopKind::kParallel, halves, 1)),
              IsInputFaultWith("iterations 0 and 1 of the parallel loop i both write y[0]"));
  EXPECT_THAT(VerifyIndependence(Scatter(LoopKind::kBound, rows, 4)),
              IsInputFaultWith("the bound loop i both write y[3]"));
  EXPECT_THAT(VerifyIndependence(Scatter(LoopKind::kBound, rows, 3)), IsOk());
  EXPECT_THAT(VerifyIndependence(Scatter(LoopKind::kSerial, halves, 1)), IsOk());
}

TEST_F(VerifyMemoryTest, GivesEachIterationItsOwnAllocation) {
  const Buffer own = MakeBuffer("own", kIndex, {1});
  const Expr i = Variable("i");
  const Stmt write = Store(own, {0}, i);
  EXPECT_THAT(VerifyIndependence(Of(For(i, 2, LoopKind::kParallel, Allocate(own, write)))), IsOk());
  EXPECT_THAT(VerifyIndependence(Of(Allocate(own, For(i, 2, LoopKind::kParallel, write)))),
              IsInputFaultWith("both write own[0]"));
}

}  // namespace
}  // namespace tenon::loop
