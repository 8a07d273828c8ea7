// The analyses of tensor expressions. tests/kernels/test_scans.py runs the same scans.

#include "compiler/tensor/read_graph.h"

#include <vector>

#include "base/testing/testing.h"
#include "compiler/tensor/attach.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::te {
namespace {

using loop::Variable;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

Expr Real(double value) { return loop::Constant(kFloat32, value); }

Tensor Ones(const Exprs& shape) {
  return Compute("x", shape, [](const Exprs&) { return Real(1); });
}

TEST(ReadGraph, GivesWhatEachOperationReadsAndAnOrder) {
  const Exprs shape = {Variable("m"), Variable("l")};
  const Tensor a = Placeholder("A", kFloat32, shape);
  const Tensor a1 = Compute("A1", shape, a);
  const Tensor a2 = Compute("A2", shape, [&](const Exprs& i) { return a1(i) + Real(3); });

  const ReadGraph graph = CreateReadGraph({a2.operation()});
  EXPECT_THAT(graph.at(a2.operation()), ElementsAre(a1));
  EXPECT_THAT(graph.at(a1.operation()), ElementsAre(a));
  EXPECT_THAT(PostOrder({a2.operation()}, graph),
              ElementsAre(a.operation(), a1.operation(), a2.operation()));
}

class ScanTest : public testing::Test {
 protected:
  const Exprs shape_ = {Variable("m"), Variable("n")};
  const Tensor x_ = Ones(shape_);
  const Tensor state_ = Placeholder("state", kFloat32, shape_);
  const Tensor init_ =
      Compute("init", {1, shape_[1]}, [&](const Exprs& i) { return x_({0, i[1]}); });
  const Tensor x_trans_ =
      Compute("x_trans", shape_, [&](const Exprs& i) { return x_(i) + Real(1); });
  const Tensor up1_ =
      Compute("up1", shape_, [&](const Exprs& i) { return state_({i[0] - 1, i[1]}) + Real(1); });
  const Tensor update_ =
      Compute("update", shape_, [&](const Exprs& i) { return up1_(i) + x_trans_(i); });
  const Operation scan_ = Scan("scan", {{init_}, {update_}, {state_}}).value();
};

TEST_F(ScanTest, Body) {
  EXPECT_THAT(ScanBody(scan_, CreateReadGraph({scan_})),
              UnorderedElementsAre(scan_, update_.operation(), up1_.operation()));
}

TEST_F(ScanTest, AttachPath) {
  Schedule schedule(scan_.outputs());
  schedule[x_trans_].ComputeAt(schedule[update_], Stage::axis(0));
  const AttachPaths paths = CreateAttachPaths(schedule).value();
  const Stage::Loop step = {scan_, Stage::axis(0)};
  EXPECT_THAT(paths.at(update_.operation()), ElementsAre(step));
  EXPECT_THAT(paths.at(x_trans_.operation()),
              ElementsAre(Stage::Loop{update_.operation(), Stage::axis(0)}, step));
}

TEST_F(ScanTest, FixedPoint) {
  EXPECT_THAT(FixedPoints(scan_), ElementsAre(ElementsAre(false, true)));
}

TEST_F(ScanTest, FixedPointsOfSeveralStates) {
  Recurrence recurrence;
  for (int i = 0; i < 2; ++i) {
    const Tensor x = Placeholder("x", kFloat32, shape_);
    const Tensor state = recurrence.states.emplace_back(Placeholder("state", kFloat32, shape_));
    recurrence.inits.push_back(
        Compute("init", {1, shape_[1]}, [&](const Exprs& i) { return x({0, i[1]}); }));
    recurrence.updates.push_back(
        Compute("update", shape_, [&](const Exprs& i) { return state({i[0] - 1, i[1]}) + x(i); }));
  }
  const Operation scan = Scan("scan", recurrence).value();
  EXPECT_THAT(ScanBody(scan, CreateReadGraph({scan})),
              UnorderedElementsAre(scan, recurrence.updates[0].operation(),
                                   recurrence.updates[1].operation()));
  EXPECT_THAT(FixedPoints(scan), ElementsAre(ElementsAre(false, true), ElementsAre(false, true)));
}

class FixedPointTest : public testing::Test {
 protected:
  using Element = absl::FunctionRef<Expr(const Expr&, const Expr&, const Expr&)>;

  static Tensor Cube(const Exprs& shape, Element element) {
    return Compute("cube", shape, [&](const Exprs& i) { return element(i[0], i[1], i[2]); });
  }

  std::vector<bool> FixedPointsOf(Element update) const {
    const Tensor init = Cube({1, m_, n_}, [&](auto, auto i, auto j) { return x_({0, i, j}); });
    return FixedPoints(Scan("scan", {{init}, {Cube({l_, m_, n_}, update)}, {state_}}).value())[0];
  }

  const Expr l_ = Variable("l");
  const Expr m_ = Variable("m");
  const Expr n_ = Variable("n");
  const Tensor x_ = Ones({l_, m_, n_});
  const Tensor state_ = Placeholder("state", kFloat32, {l_, m_, n_});
};

TEST_F(FixedPointTest, OnlyReadsOfTheStateCount) {
  EXPECT_THAT(
      FixedPointsOf([&](auto t, auto i, auto j) { return x_({t, j, i}) + state_({t - 1, i, j}); }),
      ElementsAre(false, true, true));
}

TEST_F(FixedPointTest, ATransposedStateHasNone) {
  EXPECT_THAT(
      FixedPointsOf([&](auto t, auto i, auto j) { return x_({t, j, i}) + state_({t - 1, j, i}); }),
      ElementsAre(false, false, false));
}

TEST_F(FixedPointTest, AConstantIndexIsNotExact) {
  const Tensor h1 =
      Cube({l_, n_, m_}, [&](auto t, auto j, auto i) { return state_({t - 1, i, j}); });
  const Tensor h2 =
      Cube({l_, m_, n_}, [&](auto t, auto i, auto) { return state_({t - 1, i, 10}) * Real(2); });
  EXPECT_THAT(FixedPointsOf([&](auto t, auto i, auto j) { return h1({t, j, i}) + h2({t, i, j}); }),
              ElementsAre(false, true, false));
}

TEST_F(FixedPointTest, AnAxisThatReachesAnotherSpoilsBoth) {
  const Tensor h1 = Cube({l_, n_, m_}, [&](auto t, auto j, auto) { return state_({t - 1, j, j}); });
  const Tensor h2 =
      Cube({l_, m_, n_}, [&](auto t, auto i, auto j) { return state_({t - 1, i, j}) * Real(2); });
  EXPECT_THAT(FixedPointsOf([&](auto t, auto i, auto j) { return h1({t, j, i}) + h2({t, i, j}); }),
              ElementsAre(false, false, false));
}

}  // namespace
}  // namespace tenon::te
