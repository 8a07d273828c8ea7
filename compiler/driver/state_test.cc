// Steps of models that have a state, on the CPU and on the emulated GPU.

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/testing/testing.h"
#include "compiler/driver/compile.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/workbench.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/cuda/cuda_device.h"
#include "runner/devices/cuda/emulator/emulator.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kCache = R"(#[version = "0.0.5"]
def @main(%x: Tensor[(2, ?, 3), float32], %past: Tensor[(2, ?, 3), float32]) {
  %0 = concatenate((%past, negative(%x)), axis=1);
  (sum(nn.softmax(%0, axis=1) * %0, axis=[1]), %0)
})";

constexpr std::string_view kRing = R"(#[version = "0.0.5"]
def @main(%start: Tensor[(1), int64], %x: Tensor[(1, 1), float32], %past: Tensor[(1, 3), float32]) {
  %0 = write_rows(%past, %start, %x, axis=1);
  (sum(%0), %0)
})";

// What the GPU's driver is asked for.
struct Requests {
  int kernels = 0;
  int graphs = 0;
  int uploads = 0;
  int copies = 0;
} requests;

runner::cuda::Driver CountingDriver() {
  using runner::cuda::EmulatedDriver;
  runner::cuda::Driver driver = EmulatedDriver();
  driver.bound_next_launch = nullptr;  // As on hardware. The bounds differ in every step.
  driver.launch_kernel = [](auto... arguments) {
    ++requests.kernels;
    return EmulatedDriver().launch_kernel(arguments...);
  };
  driver.graph_launch = [](auto... arguments) {
    ++requests.graphs;
    return EmulatedDriver().graph_launch(arguments...);
  };
  driver.memcpy_h_to_d = [](auto... arguments) {
    ++requests.uploads;
    return EmulatedDriver().memcpy_h_to_d(arguments...);
  };
  driver.memcpy_d_to_d = [](auto... arguments) {
    ++requests.copies;
    return EmulatedDriver().memcpy_d_to_d(arguments...);
  };
  return driver;
}

// The program's second result is its last parameter.
class Stepper {
 public:
  Stepper(std::string_view text, const std::string& target) : bench_(target) {
    v1::CompileSpec spec = bench_.SpecOf(text);
    v1::StatePattern& pattern = *spec.add_state();
    pattern.set_output("output1");
    pattern.set_input("past");
    const BlobFolder& blobs = bench_.environment().blobs;
    const BlobId artifact = FromProto(Compile(spec, bench_.environment()).value().artifact());
    const v1::Manifest manifest = ParseManifest(blobs.Read(artifact).value().bytes()).value();
    model_.emplace(runner::Model::Load(manifest, blobs, {{cpu_.get(), gpu_.get()}}).value());
  }

  runner::Model& model() { return *model_; }

  absl::StatusOr<Tensor> Step(std::vector<runner::Argument> inputs) {
    inputs.emplace_back();
    TENON_RETURN_IF_ERROR(model_->Step(inputs, state_));
    return model_->ReadOutput(0);
  }

  Tensor State() const { return model_->ReadState(state_, 0).value(); }

 private:
  Workbench bench_;
  const runner::cuda::Driver driver_ = CountingDriver();
  std::unique_ptr<runner::Device> cpu_ = runner::CpuDevice::Create();
  std::unique_ptr<runner::Device> gpu_ = runner::OpenCudaDevice(driver_, 0).value();
  std::optional<runner::Model> model_;
  runner::State state_;
};

Tensor Rows(int64_t count, uint32_t seed) { return RandomTensor({kFloat32, {2, count, 3}}, seed); }

Tensor Start(int64_t position) { return Tensor::FromInts({kInt64, {1}}, Ints{position}); }

class StateTest : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Targets, StateTest, testing::Values("llvm", "cuda"));

TEST_P(StateTest, StepsEqualCallsThatAreGivenTheirPast) {
  Stepper stepper(kCache, GetParam());
  std::vector<std::vector<Tensor>> calls;
  std::vector<std::vector<Tensor>> found;
  for (const int64_t count : {5, 1, 1, 4, 1, 30, 1}) {
    const Tensor x = Rows(count, calls.size());
    calls.push_back({x, found.empty() ? Rows(0, 0) : found.back()[1]});
    found.push_back({stepper.Step({x}).value(), stepper.State()});
  }
  const Workbench plain;
  const auto expected = plain.RunEach(plain.SpecOf(kCache), calls).value();
  for (size_t i = 0; i < calls.size(); ++i) {
    EXPECT_TRUE(IsClose(found[i][0], expected[i][0])) << "step " << i;
    EXPECT_EQ(found[i][1], expected[i][1]) << "step " << i;
  }
}

TEST_P(StateTest, ACacheMovesOnlyWhenItHasDoubled) {
  Stepper stepper(kCache, GetParam());
  std::vector<int> moves;
  const std::byte* place = nullptr;
  for (int length = 1; length <= 40; ++length) {
    ASSERT_THAT(stepper.Step({Rows(1, length)}), IsOk());
    const std::byte* const now = stepper.model().ViewOutput(1).data;
    if (std::exchange(place, now) != now) moves.push_back(length);
  }
  EXPECT_THAT(moves, ElementsAre(1, 3, 7, 15, 31));
}

TEST_P(StateTest, AStateOfFixedSizeIsOverwrittenWhereItIs) {
  Stepper stepper(kRing, GetParam());
  ASSERT_THAT(stepper.Step({Start(2), Floats({1, 1}, {5})}), IsOk());
  const std::byte* const place = stepper.model().ViewOutput(1).data;
  EXPECT_EQ(stepper.Step({Start(0), Floats({1, 1}, {7})}).value(), Floats({}, {12}));
  EXPECT_EQ(stepper.model().ViewOutput(1).data, place);
  EXPECT_EQ(stepper.State(), Floats({1, 3}, {7, 0, 5}));
}

TEST_P(StateTest, ACallThatIsRefusedOrInterruptedKeepsTheState) {
  Stepper stepper(kCache, GetParam());
  ASSERT_THAT(stepper.Step({Rows(3, 0)}), IsOk());
  const Tensor before = stepper.State();
  EXPECT_THAT(stepper.Step({Floats({1}, {0})}), IsInputFaultWith("input \"x\" must be"));
  const std::atomic<bool> interrupt = true;
  stepper.model().set_interrupt(&interrupt);
  EXPECT_TRUE(absl::IsCancelled(stepper.Step({Rows(1, 1)}).status()));
  EXPECT_EQ(stepper.State(), before);
}

TEST_P(StateTest, AStateThatAFailedCallBeganToOverwriteIsNeverUsed) {
  Stepper stepper(kRing, GetParam());
  const Tensor x = Floats({1, 1}, {5});
  ASSERT_THAT(stepper.Step({Start(0), x}), IsOk());
  EXPECT_THAT(stepper.Step({Start(3), x}).status().message(), HasSubstr("out of range"));
  EXPECT_THAT(stepper.Step({Start(1), x}), IsInputFaultWith("had begun to overwrite"));
}

TEST(StepOnAGpu, IsOneReplayOfAGraphWhileTheCacheGrows) {
  Stepper stepper(kCache, "cuda");
  ASSERT_THAT(stepper.Step({Rows(300, 0)}), IsOk());
  for (int step = 0; step < 5; ++step) ASSERT_THAT(stepper.Step({Rows(1, step)}), IsOk());
  constexpr int kSteps = 4;
  requests = {};
  for (int step = 0; step < kSteps; ++step) ASSERT_THAT(stepper.Step({Rows(1, step)}), IsOk());
  EXPECT_EQ(requests.graphs, kSteps);
  EXPECT_EQ(requests.kernels + requests.copies, 0);
  EXPECT_EQ(requests.uploads, 2 * kSteps);  // The input, and the notes.
}

}  // namespace
}  // namespace tenon::test
