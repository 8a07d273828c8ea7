// Each kind of statement goes through protobuf, is compiled, and runs.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/testing/testing.h"
#include "compiler/loop/block.h"
#include "compiler/loop/text.h"
#include "compiler/testing/loop_functions.h"
#include "compiler/testing/workbench.h"
#include "compiler/user_kernel/kernel_proto.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::loop {
namespace {

using testing::ElementsAre;
using Ints = std::vector<int64_t>;

class StatementTest : public testing::Test {
 protected:
  graph::LoopFunction KernelOf(const Stmt& body) const {
    return {std::make_shared<Function>(Function{"f", {x_, y_}, body}), 1};
  }

  absl::StatusOr<std::vector<Tensor>> Run(const graph::LoopFunction& kernel,
                                          const std::vector<Tensor>& inputs) const {
    return bench_.Run(bench_.SpecOf(user_kernel::Encode(kernel)), inputs);
  }

  // What `body` makes of x = [1, 2, ..., 6].
  Ints Result(const Stmt& body) const {
    const graph::LoopFunction kernel = KernelOf(body);
    EXPECT_EQ(ToText(*user_kernel::Decode(user_kernel::Encode(kernel)).value().code),
              ToText(*kernel.code));
    return Run(kernel, {one_to_six_}).value()[0].ToInts();
  }

  // For each i of y.
  Stmt Each(const Stmt& body, LoopKind kind = LoopKind::kSerial) const {
    return For(i_, 6, kind, body, kind == LoopKind::kBound ? "blockIdx.x" : "");
  }

  const test::Workbench bench_;
  const Tensor one_to_six_ = Tensor::FromInts({kInt64, {6}}, {1, 2, 3, 4, 5, 6});
  const Buffer x_ = MakeBuffer("x", kInt64, {6});
  const Buffer y_ = MakeBuffer("y", kInt64, {6});
  const Expr i_ = Variable("i");
  const Stmt square_ = Store(y_, {i_}, Load(x_, {i_}) * Load(x_, {i_}));
  const Ints squares_ = {1, 4, 9, 16, 25, 36};
};

TEST_F(StatementTest, LoopsOfEveryKind) {
  for (const LoopKind kind : {LoopKind::kSerial, LoopKind::kParallel, LoopKind::kVectorized,
                              LoopKind::kUnrolled, LoopKind::kBound}) {
    EXPECT_EQ(Result(Each(square_, kind)), squares_);
  }
}

TEST_F(StatementTest, SequencesAndLoopsThatStartElsewhere) {
  const Stmt running_sum = Store(y_, {i_}, Load(y_, {i_ - 1}) + Load(x_, {i_}));
  EXPECT_THAT(
      Result(Seq({Store(y_, {0}, 100), For(i_, Range{1, 5}, LoopKind::kSerial, running_sum)})),
      ElementsAre(100, 102, 105, 109, 114, 120));
}

TEST_F(StatementTest, ABranchMayOverwriteWhatItTested) {
  const Expr digit = FloorMod(Load(y_, {i_}), 8);
  const Stmt raise = Seq({Store(y_, {i_}, 7), Store(y_, {i_}, Min(digit, 5))});
  EXPECT_THAT(Result(Each(Seq({Store(y_, {i_}, Load(x_, {i_})), If(Lt(digit, 3), raise)}))),
              ElementsAre(5, 5, 3, 4, 5, 6));
}

TEST_F(StatementTest, AVectorsIndexMayTestALoopInsideIt) {
  const Stmt sum = For("k", 3, LoopKind::kSerial, [&](const Expr& k) {
    return Store(y_, {i_}, Load(y_, {i_}) + Load(x_, {i_ * Cast(kIndex, Eq(k, 0))}));
  });
  EXPECT_THAT(Result(Each(Seq({Store(y_, {i_}, 0), sum}), LoopKind::kVectorized)),
              ElementsAre(3, 4, 5, 6, 7, 8));
}

TEST_F(StatementTest, LetsAndBranches) {
  const Expr value = Variable("value");
  const Stmt collatz =
      If(Eq(FloorMod(value, 2), 0), Store(y_, {i_}, value / 2), Store(y_, {i_}, value * 3 + 1));
  EXPECT_THAT(Result(Each(Let(value, Load(x_, {i_}), collatz))), ElementsAre(4, 1, 10, 2, 16, 3));
}

TEST_F(StatementTest, Vectors) {
  const Expr reversed = Load(x_, {Ramp(5, -1, 6)});
  EXPECT_THAT(Result(Store(y_, {Ramp(0, 1, 6)}, reversed * Broadcast(10, 6))),
              ElementsAre(60, 50, 40, 30, 20, 10));
}

TEST_F(StatementTest, RemarksChangeNothing) {
  const Stmt remarked =
      Attribute(i_, "stride", 10, Seq({Evaluate(i_ + 1), Prefetch(x_, {i_ + 100}), square_}));
  EXPECT_EQ(Result(Each(remarked)), squares_);
}

TEST_F(StatementTest, AnAllocationWithTwoShapes) {
  const Buffer flat = MakeBuffer("flat", kInt64, {6}, "local");
  const Buffer matrix = BufferOver(flat->data, kInt64, {2, 3});
  const Stmt body = Seq({Each(Store(flat, {i_}, Load(x_, {i_}))),
                         Each(Store(y_, {i_}, Load(matrix, {FloorMod(i_, 2), FloorDiv(i_, 2)})))});
  EXPECT_THAT(Result(Allocate(flat, body, Bool(true), {{"use", String("transpose")}})),
              ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_F(StatementTest, RealizesOnlyAPart) {
  const Buffer huge = MakeBuffer("huge", kInt64, {int64_t{1} << 40});
  const Expr place = i_ * 1000;
  const Stmt body = Seq({Store(huge, {place}, i_), Store(huge, {place + 1}, Load(x_, {i_})),
                         Store(y_, {i_}, Load(huge, {place}) * Load(huge, {place + 1}))});
  EXPECT_THAT(Result(Each(Realize(huge, {{place, 2}}, Bool(true), body))),
              ElementsAre(0, 2, 6, 12, 20, 30));
}

TEST_F(StatementTest, ABlockWithEveryPart) {
  // y[row] = the sum of the pair at x[row], doubled through an allocation, for the first five rows.
  const Expr row = Variable("row");
  const Expr step = Variable("step");
  const Expr k = Variable("k");
  const Buffer pair = MakeBuffer("pair", kInt64, {2});
  const Buffer doubled = MakeBuffer("doubled", kInt64, {});
  const BlockHead head = {.name = "pairs",
                          .axes = {{row, 5}, {step, 2, AxisKind::kReduction, 10}},
                          .reads = {{x_, {{row, 2}}}},
                          .writes = {{y_, {{row}}}},
                          .allocations = {doubled},
                          .matches = {{pair, {x_, {{row, 2}}}}},
                          .annotations = {{"key", String("value")}}};
  const Stmt add = Seq({Store(doubled, {}, Load(pair, {step - 10}) * 2),
                        Store(y_, {row}, Load(y_, {row}) + Load(doubled, {}))});
  const Stmt block = Block(head, {i_, k + 10}, Store(y_, {row}, 0), add, Lt(i_, 5));
  EXPECT_THAT(Result(Seq({Store(y_, {5}, -1), Each(For(k, 2, LoopKind::kSerial, block))})),
              ElementsAre(6, 10, 14, 18, 22, -1));
}

TEST_F(StatementTest, ScalarParametersOpenSizesAndAttributes) {
  const Expr n = Variable("n");
  const Expr scale = Variable("scale", kInt64);
  const Buffer x = MakeBuffer("x", kInt64, {n});
  const Buffer y = MakeBuffer("y", kInt64, {n - 1});
  const Function function = {
      "f",
      {x, ScalarParameter(scale), y},
      For(i_, n - 1, LoopKind::kSerial, Store(y, {i_}, Load(x, {i_ + 1}) * scale)),
      {n},
      {{"tir.noalias", Bool(true)}}};
  const graph::LoopFunction kernel = {std::make_shared<Function>(function), 2};
  EXPECT_EQ(user_kernel::Decode(user_kernel::Encode(kernel)).value(), kernel);
  const Tensor three = Tensor::FromInts({kInt64, {}}, {3});
  EXPECT_THAT(Run(kernel, {one_to_six_, three}).value()[0].ToInts(), ElementsAre(6, 9, 12, 15, 18));
  EXPECT_THAT(Run(kernel, {Tensor({kInt64, {0}}), three}),
              IsInputFaultWith("the extent (n - 1) of y is negative"));
}

TEST_F(StatementTest, ChecksIndicesThatComeFromData) {
  const graph::LoopFunction gather = KernelOf(Each(Store(y_, {i_}, Load(x_, {Load(x_, {i_})}))));
  EXPECT_THAT(
      Run(gather, {Tensor::FromInts({kInt64, {6}}, {1, 2, 3, 4, 5, -6})}).value()[0].ToInts(),
      ElementsAre(2, 3, 4, 5, -6, 1));
  EXPECT_THAT(Run(gather, {one_to_six_}), IsInputFaultWith("axis 0 of x"));
}

TEST_F(StatementTest, RefusesWhatIsProvablyWrong) {
  const auto run = [&](const Stmt& body) { return Run(KernelOf(body), {one_to_six_}); };
  EXPECT_THAT(run(Each(Store(y_, {i_ + 1}, i_))), IsInputFaultWith("a write to y[6] when i = 5"));
  EXPECT_THAT(run(Each(Store(y_, {0}, i_), LoopKind::kParallel)),
              IsInputFaultWith("both write y[0]"));
  EXPECT_THAT(run(Each(Seq({square_, Store(x_, {i_}, 0)}))), IsInputFaultWith("x"));
  EXPECT_THAT(run(square_), IsInputFaultWith("i is used where it is not defined"));
}

// No message, however wrong, may do more than give an error.
TEST_F(StatementTest, SurvivesEveryChangeOfOneByte) {
  const std::string bytes =
      user_kernel::Encode(test::GemmWithBias(4, {"", "", "", ""})).SerializeAsString();
  int refused = 0;
  for (size_t place = 0; place < bytes.size(); ++place) {
    for (const int change : {1, 2, 8, 16, -1, -2}) {
      std::string changed = bytes;
      changed[place] = static_cast<char>(changed[place] + change);
      v1::LoopFunction message;
      if (!message.ParseFromString(changed)) continue;
      const absl::Status status = bench_.Emit(bench_.SpecOf(message), "loops").status();
      ASSERT_TRUE(status.ok() || IsInputFault(status)) << status;
      refused += status.ok() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace tenon::loop
