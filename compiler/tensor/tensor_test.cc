// Schedules are compiled and run, and must give what the evaluator gives. Elements are integers, so
// the order of a sum changes nothing.

#include "compiler/tensor/tensor.h"

#include <cstdint>
#include <string>
#include <vector>

#include "base/testing/testing.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/text.h"
#include "compiler/target/target.h"
#include "compiler/tensor/evaluate.h"
#include "compiler/tensor/schedule.h"
#include "compiler/testing/execute.h"
#include "compiler/testing/graphs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::te {
namespace {

class ScheduleTest : public testing::Test {
 protected:
  absl::StatusOr<loop::Function> Lowered() const { return Lower(schedule_, {x_, sums_}, "f"); }

  void ExpectPlainResult() const {
    const tenon::Tensor input = test::RandomTensor({kInt32, StaticShape(x_)}, 1);
    const std::string expected(Evaluate(sums_, {x_}, {&input}).value().bytes());
    const std::string beyond(64, '#');
    const loop::Function function = Lowered().value();
    EXPECT_EQ(test::Execute(function, {input}, std::string(expected.size(), '?') + beyond),
              expected + beyond)
        << ToText(function);
  }

  const Tensor x_ = Placeholder("x", kInt32, {7, 23});
  const Tensor squares_ =
      Compute("squares", {7, 23}, [&](const Exprs& i) { return x_(i) * x_(i) + x_(i); });
  // Over windows of 11, which overlap.
  const Tensor sums_ =
      Reduce("sums", {7, 13}, Reducer::kSum, {11},
             [&](const Exprs& i, const Exprs& k) { return squares_({i[0], i[1] + k[0]}); });
  Schedule schedule_{{sums_}};
  Stage& producer_ = schedule_[squares_];
  Stage& consumer_ = schedule_[sums_];
  const Axis row_ = Stage::axis(0);
  const Axis column_ = Stage::axis(1);
  const Axis tap_ = consumer_.reduce_axis(0);
};

TEST_F(ScheduleTest, Plain) { ExpectPlainResult(); }

TEST_F(ScheduleTest, TilesThatDoNotDivide) {
  const auto rows = consumer_.Split(row_, 3);
  const auto columns = consumer_.Split(column_, 4);
  consumer_.Reorder({rows.outer, columns.outer, tap_, rows.inner, columns.inner});
  consumer_.Parallel(consumer_.Fuse({rows.outer, columns.outer}));
  consumer_.Unroll(rows.inner);
  consumer_.Vectorize(columns.inner);
  ExpectPlainResult();
}

TEST_F(ScheduleTest, InnerLoopsOutside) {
  const auto columns = consumer_.Split(column_, 5);
  const auto taps = consumer_.Split(tap_, 4);
  consumer_.Reorder({taps.inner, columns.inner, columns.outer, taps.outer});
  ExpectPlainResult();
}

TEST_F(ScheduleTest, SplitsOfSplitsAndOfFusedLoops) {
  const auto chunks = producer_.Split(producer_.Fuse({row_, column_}), 50);
  producer_.Vectorize(producer_.Split(chunks.inner, 8).inner);
  producer_.Split(chunks.outer, 3);
  consumer_.Split(row_, 100);
  ExpectPlainResult();
}

TEST_F(ScheduleTest, InlinesAProducer) {
  producer_.ComputeInline();
  EXPECT_THAT(ToText(Lowered().value()), testing::Not(testing::HasSubstr("squares")));
  ExpectPlainResult();
}

TEST_F(ScheduleTest, ComputesOnlyThePartThatALoopReads) {
  producer_.ComputeAt(consumer_, consumer_.Split(column_, 5).outer);
  producer_.Vectorize(producer_.Split(column_, 4).inner);
  const std::string text = ToText(Lowered().value());
  EXPECT_THAT(text, testing::ContainsRegex("allocate.squares.*int32, \\[1, 15\\]"));
  EXPECT_THAT(text, testing::ContainsRegex("allocate.squares.*int32, \\[1, 13\\]"));
  ExpectPlainResult();
}

TEST_F(ScheduleTest, ComputesAtAFusedLoopAndWithinAReduction) {
  producer_.ComputeAt(consumer_, consumer_.Split(consumer_.Fuse({row_, column_}), 6).outer);
  ExpectPlainResult();
  producer_.ComputeAt(consumer_, consumer_.Split(tap_, 3).outer);
  ExpectPlainResult();
}

TEST_F(ScheduleTest, VectorizesAReductionOverAnOddNumberOfLanes) {
  consumer_.Vectorize(consumer_.Split(tap_, 7).inner);
  ExpectPlainResult();
}

TEST_F(ScheduleTest, RefusesAParallelReduction) {
  consumer_.Parallel(tap_);
  EXPECT_THAT(Lowered(), IsInputFaultWith("sums: a reduction's loop cannot be parallel"));
}

TEST_F(ScheduleTest, RefusesAnAxisThatIsGone) {
  consumer_.Split(row_, 2);
  consumer_.Unroll(row_);
  EXPECT_THAT(Lowered(), IsInputFaultWith("no longer a loop"));
}

TEST_F(ScheduleTest, RefusesToFuseLoopsThatAreApart) {
  producer_.Fuse({column_, row_});
  EXPECT_THAT(Lowered(), IsInputFaultWith("directly nested"));
}

TEST_F(ScheduleTest, RefusesAVectorizedReductionThatIsNotInnermost) {
  consumer_.Reorder({tap_, column_});
  consumer_.Vectorize(tap_);
  EXPECT_THAT(Lowered(), IsInputFaultWith("only if it is innermost"));
}

TEST_F(ScheduleTest, RefusesToInlineAReduction) {
  consumer_.ComputeInline();
  EXPECT_THAT(Lowered(), IsInputFaultWith("cannot be inlined"));
}

TEST_F(ScheduleTest, RefusesAPlaceholderThatIsNoParameter) {
  EXPECT_THAT(Lower(schedule_, {sums_}, "f"),
              IsInputFaultWith("x is read, and is not an argument"));
}

}  // namespace
}  // namespace tenon::te
