// Compiles graphs and runs them on this machine, for tests.

#ifndef TENON_COMPILER_TESTING_WORKBENCH_H_
#define TENON_COMPILER_TESTING_WORKBENCH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "base/testing/testing.h"
#include "compiler/driver/compile.h"
#include "compiler/graph/expr.h"
#include "gtest/gtest.h"

namespace tenon::v1 {
class LoopFunction;
}  // namespace tenon::v1

namespace tenon::runner {
class Device;
}  // namespace tenon::runner

namespace tenon::test {

// Exactly for integers, and otherwise to a small part of the largest expected value.
testing::AssertionResult IsClose(const Tensor& found, const Tensor& expected);

// A program is given as graph text, or as its body: see FunctionOf.
class Workbench {
 public:
  // A bare target means this machine. That for cuda runs on the emulated GPU.
  explicit Workbench(std::string target = "llvm");

  const CompileEnvironment& environment() const { return environment_; }
  bool HostRunsTarget() const;

  graph::Expr RandomWeight(const Shape& shape, DType dtype = kFloat32);

  v1::CompileSpec SpecOf(const graph::Expr& body) const;
  v1::CompileSpec SpecOf(std::string_view text) const;
  v1::CompileSpec SpecOf(const v1::LoopFunction& kernel) const;
  absl::StatusOr<std::string> Emit(const graph::Expr& body, std::string_view stage) const;
  absl::StatusOr<std::string> Emit(v1::CompileSpec spec, std::string_view stage) const;
  absl::StatusOr<std::vector<Tensor>> Run(const v1::CompileSpec& spec,
                                          const std::vector<Tensor>& inputs) const;
  absl::StatusOr<std::vector<Tensor>> Run(const graph::Expr& body,
                                          const std::vector<Tensor>& inputs) const;

  // Compiles and loads once, and gives the outputs of each call.
  absl::StatusOr<std::vector<std::vector<Tensor>>> RunEach(
      const v1::CompileSpec& spec, const std::vector<std::vector<Tensor>>& calls) const;

  // Whether, on random inputs, each output is close to the float64 reference's.
  testing::AssertionResult MatchesReference(const graph::Expr& body) const;
  // The same, with each knob of each kernel set to a random option, several times over.
  testing::AssertionResult MatchesReferenceHoweverTuned(const graph::Expr& body) const;

 private:
  v1::CompileSpec EmptySpec() const;
  testing::AssertionResult MatchesReference(const graph::Expr& body, v1::CompileSpec spec) const;

  std::string target_;
  ScratchFolder folder_;
  CompileEnvironment environment_;
  std::shared_ptr<runner::Device> gpu_;  // Null if the target needs none, or there is none.
  uint32_t weight_seed_ = 1000;
};

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_WORKBENCH_H_
