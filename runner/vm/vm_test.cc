#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iterator>

#include "absl/strings/str_replace.h"
#include "base/formats/tensor_proto.h"
#include "base/testing/testing.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/testing/artifacts.h"
#include "runner/vm/model.h"
#include "runner/vm/pack_weights.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// Counts device memory too, each piece of which has an owner on the heap.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace tenon::runner {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class ModelTest : public testing::Test {
 protected:
  absl::StatusOr<Model> Load(const v1::Manifest& manifest) {
    return Model::Load(manifest, blobs_, *cpu_);
  }

  v1::Manifest TakeManifest() {
    v1::Manifest manifest = TestManifest(blobs_, R"(
      inputs { name: "ids" type { dtype: "int64" shape: 2 } }
      outputs { name: "rows" type { dtype: "float32" shape: 2 } })",
                                         R"(
      instructions { load_constant { result: 1 constant: 0 } }
      instructions { allocate { result: 2 type { dtype: "float32" shape: 2 } } }
      instructions { launch { kernel: 2 arguments: [1, 0, 2] check_origins: ["left", "right"] } }
      instructions { ret { results: 2 } })");
    *manifest.mutable_program()->add_constants() = ToProto(Ramp(100, 1));
    return manifest;
  }

  static Tensor Ids(int64_t first, int64_t second) {
    return Tensor::FromInts({kInt64, {2}}, {first, second});
  }

  ScratchFolder folder_;
  BlobFolder blobs_ = BlobFolder::Open(folder_.path()).value();
  std::unique_ptr<CpuDevice> cpu_ = CpuDevice::Create();
};

TEST_F(ModelTest, RunsOnPreparedWeightsAtAnyThreadCount) {
  Model model = Load(OffsetManifest(blobs_, 0.5)).value();
  for (const int threads : {1, 4, 2}) {
    ASSERT_THAT(cpu_->SetThreads(threads), IsOk());
    const Tensor y = model.Run({Ramp(threads, 10)}).value()[0];
    for (int i = 0; i < 16; ++i) EXPECT_EQ(y.GetDouble(i), threads + 10 * i + std::exp2(i) + 0.5);
  }
}

TEST_F(ModelTest, KeepsARawWeightMappedOnlyIfASlotHoldsIt) {
  const v1::Manifest manifest = OffsetManifest(blobs_, 0.5);
  const Model model = Load(manifest).value();
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
              AllOf(Not(HasSubstr(manifest.program().constants(0).blob().digest())),
                    HasSubstr(manifest.program().constants(1).blob().digest())));
}

TEST_F(ModelTest, AllocatesNothingAfterTheFirstCall) {
  ASSERT_THAT(cpu_->SetThreads(2), IsOk());
  for (const auto& [manifest, input] :
       {std::pair(OffsetManifest(blobs_, 0), Ramp(0, 1)), std::pair(TakeManifest(), Ids(0, 1))}) {
    Model model = Load(manifest).value();
    ASSERT_THAT(model.Run({input}), IsOk());
    const int64_t before = allocations;
    ASSERT_GT(before, 0);
    const absl::StatusOr<double> seconds = model.Time(100);
    EXPECT_EQ(allocations, before);
    EXPECT_THAT(seconds, IsOk());
  }
}

TEST_F(ModelTest, AllocatesNothingForASizeThatItRepeats) {
  Model model = Load(TestManifest(blobs_, R"(
      inputs { type { dtype: "float32" shape: -1 } } outputs { type { dtype: "float32" shape: -1 } })",
                                  R"(
      instructions { allocate_by_rule { result: 1 dtype: "float32" arguments: 0 rule {
        terms [{ operation: OPERATION_EXTENT operands: [0, 0] }, { value: 1 },
               { operation: OPERATION_ADD operands: [0, 1] }] shape: 2 } } }
      instructions { launch { kernel: 8 arguments: [0, 1] } }
      instructions { ret { results: 1 } })"))
                    .value();
  for (const int64_t size : {300, 7, 300}) {
    const std::vector<Tensor> outputs = model.Run({Tensor({kFloat32, {size}})}).value();
    EXPECT_EQ(outputs[0].GetDouble(size), size);
    const int64_t before = allocations;
    const absl::StatusOr<double> seconds = model.Time(100);
    EXPECT_EQ(allocations, before);
    EXPECT_THAT(seconds, IsOk());
  }
}

TEST_F(ModelTest, DoesNotReuseMemoryThatAViewStillHolds) {
  Model model =
      Load(TestManifest(blobs_, "inputs { type VECTOR } outputs [{ type VECTOR }, { type VECTOR }]",
                        R"(
      instructions { allocate { result: 1 type VECTOR } }
      instructions { launch { kernel: 0 arguments: [0, 0, 1] } }
      instructions { view { result: 2 source: 1 type VECTOR } }
      instructions { release { source: 1 } }
      instructions { allocate { result: 1 type VECTOR } }
      instructions { launch { kernel: 0 arguments: [0, 2, 1] } }
      instructions { ret { results: [2, 1] } })"))
          .value();
  for (int call = 1; call < 3; ++call) {
    EXPECT_THAT(model.Run({Ramp(0, call)}).value(),
                ElementsAre(Ramp(0, 2 * call), Ramp(0, 3 * call)));
  }
}

TEST_F(ModelTest, HandlesEmptyTensorsAndResultsThatAreArguments) {
  v1::Manifest manifest = TestManifest(blobs_, R"(
      inputs { type { dtype: "int8" shape: [3, 0] } }
      outputs [{ type { dtype: "int8" shape: [3, 0] } }, { type { dtype: "int8" shape: 0 } },
               { type { dtype: "int8" shape: 0 } }])",
                                       R"(
      instructions { allocate { result: 1 type { dtype: "int8" shape: 0 } } }
      instructions { load_constant { result: 2 } }
      instructions { ret { results: [0, 1, 2] } })");
  const Tensor empty({kInt8, {0}});
  v1::Tensor& constant = *manifest.mutable_program()->add_constants() = ToProto(empty);
  *constant.mutable_blob() = ToProto(blobs_.Write("").value());
  const Tensor input({kInt8, {3, 0}});
  EXPECT_THAT(Load(manifest)->Run({input}).value(), ElementsAre(input, empty, empty));
}

TEST_F(ModelTest, NamesTheNodeOfABadIndexAndRecovers) {
  Model model = Load(TakeManifest()).value();
  EXPECT_EQ(model.Run({Ids(3, 16)}).status(),
            absl::OutOfRangeError("right: index 16 is out of range for an axis of extent 16"));
  EXPECT_THAT(model.Run({Ids(3, 15)}).value()[0].ToDoubles(), ElementsAre(103, 115));
}

TEST_F(ModelTest, ChecksInputsAgainstTheSignature) {
  v1::Manifest manifest = TakeManifest();
  *manifest.mutable_signature()->mutable_inputs(0)->mutable_bound_value() = ToProto(Ids(1, 2));
  Model model = Load(manifest).value();
  EXPECT_THAT(model.Time(1), Not(IsOk()));
  EXPECT_THAT(model.Run({}), IsInputFaultWith("takes 1 inputs, but 0 were given"));
  EXPECT_THAT(model.Run({Tensor({kInt32, {2}})}),
              IsInputFaultWith("must be int64[2], but int32[2] was given; convert it to int64"));
  EXPECT_THAT(model.Run({Tensor({kInt64, {1, 2}})}),
              IsInputFaultWith("but int64[1, 2] was given; give a tensor of that shape"));
  EXPECT_THAT(model.Run({Ids(2, 1)}), IsInputFaultWith("compiled as [1, 2], but [2, 1] was given"));
  EXPECT_THAT(model.Run({Ids(1, 2)}), IsOk());
}

TEST_F(ModelTest, ProfilesEachLaunchInOrder) {
  Model model = Load(OffsetManifest(blobs_, 0)).value();
  ASSERT_THAT(model.Bind({Ramp(0, 1)}), IsOk());
  const std::vector<LaunchTime> profile = model.Profile().value();
  ASSERT_EQ(profile.size(), 2);
  EXPECT_EQ(profile[0].kernel->symbol, "add");
  EXPECT_THAT(profile[1].launch->origins, ElementsAre("second", "third"));
}

TEST_F(ModelTest, KeepsLibrariesApart) {
  const auto load_edition = [&](const std::string& edition) {
    v1::Manifest manifest = TestManifest(blobs_, "outputs { type { dtype: 'uint8' shape: 8 } }", R"(
        instructions { allocate { result: 0 type { dtype: "uint8" shape: 8 } } }
        instructions { launch { kernel: 3 arguments: 0 } }
        instructions { ret { results: 0 } })");
    *manifest.mutable_devices(0)->mutable_library() =
        ToProto(blobs_.Write(absl::StrReplaceAll(TestLibrary(), {{"edition1", edition}})).value());
    return Load(manifest).value();
  };
  Model first = load_edition("edition1");
  EXPECT_EQ(load_edition("edition2").Run({}).value()[0].bytes(), "edition2");
  EXPECT_EQ(load_edition("edition3").Run({}).value()[0].bytes(), "edition3");
  EXPECT_EQ(first.Run({}).value()[0].bytes(), "edition1");
}

TEST_F(ModelTest, NamesBothSidesOfAnUnmetRequirement) {
  v1::Manifest manifest = OffsetManifest(blobs_, 0);
  v1::DeviceRequirement& requirement = *manifest.mutable_devices(0)->mutable_requirement();
  requirement.add_features("warp-drive");
  EXPECT_THAT(Load(manifest).status().message(),
              AllOf(HasSubstr("with warp-drive"), HasSubstr("lacks warp-drive")));
  requirement.set_architecture("riscv64");
  const absl::Status status = Load(manifest).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(status.message(),
              AllOf(HasSubstr("riscv64"), HasSubstr(cpu_->description().architecture())));
}

TEST_F(ModelTest, RefusesMalformedManifests) {
  v1::Manifest manifest;
  const auto main = [&] { return manifest.mutable_program()->mutable_routines(1); };
  const auto step = [&](int position) { return main()->mutable_instructions(position); };
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[&] { manifest.set_format_version(4); }, "format version 4, and this runner knows up to 3"},
      {[&] { manifest.set_kernel_abi_version(4); }, "kernel ABI version 4"},
      {[&] { manifest.clear_devices(); }, "names no device"},
      {[&] { manifest.mutable_devices(0)->clear_library(); }, "has no library"},
      {[&] { *manifest.mutable_devices(0)->mutable_library() = ToProto(*blobs_.Write("text")); },
       "cannot load the artifact's library"},
      {[&] { manifest.mutable_kernels(0)->set_symbol("absent"); }, "has no kernel absent"},
      {[&] { manifest.mutable_kernels(0)->set_device(1); }, "no device 1"},
      {[&] { manifest.mutable_program()->clear_constants(); }, "no constant 0"},
      {[&] { manifest.mutable_program()->mutable_constants(0)->set_data("x"); }, "needs 64 bytes"},
      {[&] { main()->set_name("other"); }, "no routine \"main\""},
      {[&] { main()->set_parameter_count(0); }, "must have 1 parameters"},
      {[&] { main()->set_register_count(-1); }, "cannot have 4294967295 registers"},
      {[&] { main()->mutable_instructions()->RemoveLast(); }, "does not end with a return"},
      {[&] { step(0)->Clear(); }, "of no kind"},
      {[&] { step(0)->mutable_allocate()->set_result(8); }, "no register 8"},
      {[&] { step(1)->mutable_view()->set_source(7); }, "register 7 is empty"},
      {[&] { step(1)->mutable_view()->set_offset(132); }, "does not fit"},
      {[&] { step(1)->mutable_view()->set_offset(-64); }, "does not fit"},
      {[&] { step(1)->mutable_view()->set_offset(2); }, "not a multiple of 4"},
      {[&] { step(1)->mutable_view()->set_offset(128); }, "overlaps argument 0"},
      {[&] { step(3)->mutable_load_slot()->set_slot(2); }, "no slot 2"},
      {[&] {
         manifest.mutable_program()->set_slot_count(3);
         step(3)->mutable_load_slot()->set_slot(2);
       },
       "slot 2 is empty"},
      {[&] { manifest.mutable_signature()->mutable_inputs(0)->set_device(1); }, "no device 1"},
      {[&] { step(3)->mutable_store_slot(); }, "only prepare"},
      {[&] { step(4)->mutable_launch()->set_kernel(9); }, "no kernel 9"},
      {[&] { step(4)->mutable_launch()->add_arguments(0); }, "takes 3 arguments"},
      {[&] { step(4)->mutable_launch()->set_arguments(0, 1); }, "float32[16], and is uint8[192]"},
      {[&] { step(4)->mutable_launch()->set_arguments(2, 4); }, "read-only"},
      {[&] { step(4)->mutable_launch()->set_arguments(2, 0); }, "read-only"},
      {[&] { step(7)->mutable_ret()->set_results(0, 1); }, "instruction 7: result 0"},
  };
  for (const auto& [damage, message] : cases) {
    manifest = OffsetManifest(blobs_, 0);
    damage();
    absl::StatusOr<Model> model = Load(manifest);
    EXPECT_THAT(model.ok() ? model->Run({Ramp(0, 1)}).status() : model.status(),
                IsInputFaultWith(message));
  }
}

TEST(PackWeights, GathersWhatReachesASlotAndLeavesTemporaries) {
  const TensorType small{kInt8, {100}};
  Routine prepare{
      .register_count = 2,
      .instructions = {Allocate{0, small, 0}, StoreSlot{0, 0}, Allocate{0, small, 0},
                       Allocate{0, small, 0}, View{1, 0, 0, small}, StoreSlot{1, 1}, Return{}}};
  PackWeights(prepare);
  EXPECT_EQ(prepare.register_count, 3);
  EXPECT_EQ(std::get<Allocate>(prepare.instructions[0]).type.bytes(), 256);
  EXPECT_EQ(std::get<View>(prepare.instructions[1]).offset, 0);
  EXPECT_TRUE(std::holds_alternative<Allocate>(prepare.instructions[3]));
  EXPECT_EQ(std::get<View>(prepare.instructions[4]).offset, 128);
}

TEST(PackWeights, LeavesATemporaryWhoseCopyIsKept) {
  Routine prepare{.register_count = 1,
                  .instructions = {Allocate{0, {kInt8, {100}}, 0}, Copy{0, 0, 0, 1},
                                   StoreSlot{0, 0}, Return{}}};
  PackWeights(prepare);
  EXPECT_EQ(prepare.instructions.size(), 4);
}

}  // namespace
}  // namespace tenon::runner
