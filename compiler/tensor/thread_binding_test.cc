// Memory verification of schedules, for each kind of target.

#include <string>

#include "base/testing/testing.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/target/target.h"
#include "compiler/tensor/schedule.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::te {
namespace {

using testing::AllOf;
using testing::Not;

class ThreadBindingTest : public testing::TestWithParam<std::string> {
 protected:
  static bool IsGpu() { return GetParam() != "llvm" && GetParam() != "ext_dev"; }

  static Tensor Plus(const char* name, const Tensor& x, double value) {
    return Compute(name, x->shape,
                   [&](const Exprs& i) { return x(i) + loop::Constant(kFloat32, value); });
  }

  static void BindToThreads(Stage& stage) {
    const auto [block, thread] = stage.Split(Stage::axis(0), 64);
    stage.Bind(block, "blockIdx.x");
    stage.Bind(thread, "threadIdx.x");
  }

  absl::Status Verified(const Schedule& schedule, const Tensors& parameters) const {
    const loop::Function function = Normalize(Lower(schedule, parameters, "f", a_->shape).value());
    absl::Status status =
        VerifyThreadBinding(function, Target::Parse(GetParam()).value().device_kind());
    status.Update(VerifyMemory(function));
    return status;
  }

  const Tensor a_ = Placeholder("A", kFloat32, {loop::Variable("n")});
  const Tensor b_ = Plus("B", a_, 1);
};

TEST_P(ThreadBindingTest, AllBound) {
  Schedule schedule({b_});
  BindToThreads(schedule[b_]);
  EXPECT_THAT(Verified(schedule, {a_, b_}), IsOk());
}

TEST_P(ThreadBindingTest, NotBound) {
  const absl::Status status = Verified(Schedule({b_}), {a_, b_});
  if (!IsGpu()) {
    EXPECT_THAT(status, IsOk());
    return;
  }
  EXPECT_THAT(status, AllOf(IsInputFaultWith("A is read in the loops of B"),
                            IsInputFaultWith("B is written"), IsInputFaultWith("bind a loop")));
}

TEST_P(ThreadBindingTest, PartlyBound) {
  const Tensor c = Plus("C", b_, 2);
  const Tensor d = Plus("D", c, 2);
  Schedule schedule({b_, c, d});
  BindToThreads(schedule[c]);
  const absl::Status status = Verified(schedule, {a_, b_, c, d});
  if (!IsGpu()) {
    EXPECT_THAT(status, IsOk());
    return;
  }
  EXPECT_THAT(status, AllOf(IsInputFaultWith("A is read in the loops of B"),
                            IsInputFaultWith("B is written in the loops of B"),
                            IsInputFaultWith("C is read in the loops of D"),
                            IsInputFaultWith("D is written in the loops of D"),
                            Not(IsInputFaultWith("in the loops of C"))));
}

INSTANTIATE_TEST_SUITE_P(Kinds, ThreadBindingTest,
                         testing::Values("cuda", "opencl", "metal", "vulkan", "llvm", "ext_dev"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tenon::te
