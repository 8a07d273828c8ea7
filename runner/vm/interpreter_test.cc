// Functions, data, references, devices and open shapes, in bytecode that is written by hand.

#include <initializer_list>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "base/formats/tensor_proto.h"
#include "base/testing/testing.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/testing/artifacts.h"
#include "runner/vm/model.h"

namespace tenon::runner {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::SizeIs;

Tensor Integer(int64_t value) { return Tensor::FromInts({kInt64, {}}, {value}); }

Tensor Integers(const std::vector<int64_t>& values) {
  return Tensor::FromInts({kInt64, {std::ssize(values)}}, values);
}

Tensor Reals(const std::vector<double>& values) {
  return Tensor::FromDoubles({kFloat32, {std::ssize(values)}}, values);
}

// Instructions as text protos, separated by semicolons.
std::string Code(std::string_view instructions) {
  return absl::StrCat("instructions {",
                      absl::StrReplaceAll(instructions, {{";", "} instructions {"}}), "}");
}

struct Function {
  int parameter_count;
  std::string code;
};

// f(n, x, ...) is x if n is 0. Otherwise it runs `turn`, with n - 1 in register 4. The turn starts
// at position 9, and may use registers from 5.
Function Countdown(std::string_view turn, int parameter_count = 2) {
  return {parameter_count, absl::StrCat(R"(
      load_constant { result: 3 constant: 0 };
      allocate { result: 4 type { dtype: "bool" } };
      launch { kernel: 7 arguments: [3, 0, 4] };
      jump_unless { condition: 4 target: 5 };
      jump { target: 6 };
      ret { results: 1 };
      load_constant { result: 3 constant: 1 };
      allocate { result: 4 type INTEGER };
      launch { kernel: 6 arguments: [0, 3, 4] };)",
                                        turn)};
}

// As routine 2: puts 1, 2, ... n before a list. A cell has tag 1.
const Function kBuildList = Countdown(R"(
    make_record { result: 5 tag: 1 fields: [0, 1] };
    call { routine: 2 arguments: [4, 5] tail: true })");

// As routine 3: the sum of a list, with a frame for each cell.
const Function kSumList = {1, R"(
    jump_unless_tag { source: 0 tag: 1 target: 7 };
    get_field { result: 1 source: 0 field: 0 };
    get_field { result: 2 source: 0 field: 1 };
    call { result: 2 routine: 3 arguments: 2 origin: "sum.rly:3:5" };
    allocate { result: 3 type INTEGER };
    launch { kernel: 6 arguments: [1, 2, 3] };
    ret { results: 3 };
    load_constant { result: 1 constant: 0 };
    ret { results: 1 })"};

constexpr char kIntegerToInteger[] = "inputs { type INTEGER } outputs { type INTEGER }";

class InterpreterTest : public testing::Test {
 protected:
  // The devices are cpu:0 and cpu:1. Functions are routines from 2, named f2, f3, ... Constants 0
  // and 1 are the integers 0 and -1.
  v1::Manifest Program(std::string_view signature, std::string_view main,
                       std::initializer_list<Function> functions = {}) {
    v1::Manifest manifest = TestManifest(blobs_, signature, Code(main));
    *manifest.add_devices() = manifest.devices(0);
    manifest.mutable_devices(1)->set_name("cpu:1");
    v1::Program& program = *manifest.mutable_program();
    for (const int64_t value : {0, -1}) *program.add_constants() = ToProto(Integer(value));
    for (const Function& function : functions) {
      const std::string header =
          absl::Substitute("name: 'f$0' parameter_count: $1 register_count: 10 ",
                           program.routines_size(), function.parameter_count);
      Merge(header + Code(function.code), program.add_routines());
    }
    return manifest;
  }

  Model Load(const v1::Manifest& manifest) { return Model::Load(manifest, blobs_, *cpu_).value(); }

  absl::StatusOr<std::vector<Tensor>> Run(const v1::Manifest& manifest,
                                          const std::vector<Tensor>& inputs) {
    TENON_ASSIGN_OR_RETURN(Model model, Model::Load(manifest, blobs_, *cpu_));
    return model.Run(inputs);
  }

  // Calls routine 2 with the input and 0.
  v1::Manifest CallWithZero(std::initializer_list<Function> functions) {
    return Program(kIntegerToInteger, R"(
        load_constant { result: 1 constant: 0 };
        call { result: 2 routine: 2 arguments: [0, 1] };
        ret { results: 2 })",
                   functions);
  }

  // Expects that a loop of many turns ends up holding what one of fewer did.
  static void ExpectConstantMemory(Model& model) {
    ASSERT_THAT(model.Run({Integer(1'000)}), IsOk());
    const int64_t held = model.held_bytes();
    ASSERT_THAT(model.Run({Integer(100'000)}), IsOk());
    EXPECT_EQ(model.held_bytes(), held);
  }

  ScratchFolder folder_;
  BlobFolder blobs_ = BlobFolder::Open(folder_.path()).value();
  std::unique_ptr<CpuDevice> cpu_ = CpuDevice::Create();
};

const Function kSumDown = Countdown(R"(
    allocate { result: 5 type INTEGER };
    launch { kernel: 6 arguments: [0, 1, 5] origins: "total" };
    call { routine: 2 arguments: [4, 5] tail: true })");

TEST_F(InterpreterTest, TailCallsPassTheDepthLimitInConstantMemory) {
  Model model = Load(CallWithZero({kSumDown}));
  ExpectConstantMemory(model);
  EXPECT_THAT(model.Run({Integer(2'000'000)}).value(), ElementsAre(Integer(2'000'001'000'000)));
}

TEST_F(InterpreterTest, ProfilesALoopByInstruction) {
  Model model = Load(CallWithZero({kSumDown}));
  ASSERT_THAT(model.Bind({Integer(1'000)}), IsOk());
  const std::vector<LaunchTime> profile = model.Profile().value();
  ASSERT_THAT(profile, SizeIs(3));
  EXPECT_THAT(profile[2].launch->origins, ElementsAre("total"));
  ASSERT_THAT(model.Bind({Integer(0)}), IsOk());
  EXPECT_THAT(model.Profile().value(), SizeIs(1));
}

TEST_F(InterpreterTest, RecursesAlongAListUpToTheLimitAndThenRecovers) {
  Model model = Load(Program(kIntegerToInteger, R"(
      make_record { result: 1 };
      call { result: 1 routine: 2 arguments: [0, 1] };
      call { result: 1 routine: 3 arguments: 1 };
      ret { results: 1 })",
                             {kBuildList, kSumList}));
  EXPECT_THAT(model.Run({Integer(999'999)}),
              IsInputFaultWith("sum.rly:3:5: calling f3 would pass the limit of stack depth, which "
                               "is 1000000 calls"));
  EXPECT_LT(model.held_bytes(), 1 << 20);
  EXPECT_THAT(model.Run({Integer(100'000)}).value(), ElementsAre(Integer(5'000'050'000)));
  EXPECT_LT(model.held_bytes(), 100'000 * 400);
  EXPECT_THAT(model.Run({Integer(999'998)}).value(), ElementsAre(Integer(499'998'500'001)));
}

TEST_F(InterpreterTest, BoundsTheRegistersOfAllFrames) {
  v1::Manifest manifest = CallWithZero(
      {{2, "call { routine: 2 arguments: [0, 1] origin: 'wide' }; ret { results: 0 }"}});
  manifest.mutable_program()->mutable_routines(2)->set_register_count(1 << 20);
  EXPECT_THAT(Run(manifest, {Integer(0)}),
              IsInputFaultWith("wide: calling f2 at a stack depth of 32 would pass the stack's "
                               "limit of 33554432 registers"));
}

TEST_F(InterpreterTest, StopsAProgramBeforeItFillsTheMachine) {
  // Nothing touches this memory.
  const uint64_t third = cpu_->description().memory_bytes() / 3;
  const std::string recursion = absl::Substitute(R"(
      allocate { result: 2 type { dtype: "uint8" shape: $0 } };
      call { routine: 2 arguments: [0, 1] origin: "deep" };
      ret { results: 0 })",
                                                 third);
  const absl::Status status = Run(CallWithZero({{2, recursion}}), {Integer(0)}).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  EXPECT_THAT(status.message(), testing::HasSubstr("deep: at a stack depth of 3"));
}

TEST_F(InterpreterTest, CallsAndFreesALongChainOfClosures) {
  // f3(x; n, next) = next(x + n), and f4(x) = x.
  const v1::Manifest manifest = Program(kIntegerToInteger, R"(
      make_closure { result: 1 routine: 4 };
      call { result: 1 routine: 2 arguments: [0, 1] };
      call { result: 2 closure: 1 arguments: 0 };
      ret { results: 2 })",
                                        {Countdown(R"(
      make_closure { result: 5 routine: 3 captured: [0, 1] };
      call { routine: 2 arguments: [4, 5] tail: true })"),
                                         {3, R"(
      allocate { result: 3 type INTEGER };
      launch { kernel: 6 arguments: [0, 1, 3] };
      call { closure: 2 arguments: 3 tail: true })"},
                                         {1, "ret { results: 0 }"}});
  EXPECT_THAT(Run(manifest, {Integer(1'000'000)}).value(), ElementsAre(Integer(500'001'500'000)));
}

TEST_F(InterpreterTest, AWriteIsSeenThroughEveryAliasOfAReference) {
  const v1::Manifest manifest =
      Program("inputs { type INTEGER } outputs [{ type INTEGER }, { type INTEGER }]", R"(
      load_constant { result: 1 constant: 1 };
      make_reference { result: 1 source: 1 };
      move { result: 2 source: 1 };
      read_reference { result: 3 reference: 2 };
      write_reference { reference: 1 source: 0 };
      release { source: 1 };
      release { source: 1 };
      read_reference { result: 4 reference: 2 };
      ret { results: [3, 4] })");
  EXPECT_THAT(Run(manifest, {Integer(7)}).value(), ElementsAre(Integer(-1), Integer(7)));
}

TEST_F(InterpreterTest, KeepsALongChainOfReferencesWhileItIsReachable) {
  // f2 wraps the input in n references, and f3 unwraps it.
  const v1::Manifest manifest = Program(kIntegerToInteger, R"(
      call { result: 1 routine: 2 arguments: [0, 0] };
      call { result: 2 routine: 3 arguments: [0, 1] };
      ret { results: 2 })",
                                        {Countdown(R"(
      make_reference { result: 5 source: 1 };
      call { routine: 2 arguments: [4, 5] tail: true })"),
                                         Countdown(R"(
      read_reference { result: 5 reference: 1 };
      call { routine: 3 arguments: [4, 5] tail: true })")});
  EXPECT_THAT(Run(manifest, {Integer(1'000'000)}).value(), ElementsAre(Integer(1'000'000)));
}

TEST_F(InterpreterTest, ALoopThatMakesCyclesDoesNotGrow) {
  Model model = Load(CallWithZero({Countdown(R"(
      make_reference { result: 5 source: 0 };
      make_record { result: 6 fields: [5, 4] };
      write_reference { reference: 5 source: 6 };
      call { routine: 2 arguments: [4, 1] tail: true })")}));
  ExpectConstantMemory(model);
}

TEST_F(InterpreterTest, ACycleIsGoneByTheNextCall) {
  Model model = Load(Program("", R"(
      allocate { result: 0 type VECTOR };
      make_reference { result: 1 source: 0 };
      make_record { result: 2 fields: [0, 1] };
      write_reference { reference: 1 source: 2 };
      ret {})"));
  ASSERT_THAT(model.Run({}), IsOk());
  const int64_t held = model.held_bytes();
  ASSERT_THAT(model.Run({}), IsOk());
  EXPECT_EQ(model.held_bytes(), held);
}

TEST_F(InterpreterTest, ABadIndexNamesItsNodeAndEndsAnEndlessLoop) {
  const v1::Manifest manifest =
      Program("inputs [{ type VECTOR }, { type { dtype: 'int64' shape: 2 } }]",
              "call { routine: 2 arguments: [0, 1] }; ret {}", {{2, R"(
      allocate { result: 2 type { dtype: "float32" shape: 2 } };
      launch { kernel: 2 arguments: [0, 1, 2] check_origins: ["left", "right"] };
      call { routine: 2 arguments: [0, 1] tail: true })"}});
  EXPECT_EQ(Run(manifest, {Ramp(0, 1), Integers({0, 99})}).status(),
            absl::OutOfRangeError("right: index 99 is out of range for an axis of extent 16"));
}

TEST_F(InterpreterTest, FailEndsTheWholeCall) {
  EXPECT_EQ(
      Run(CallWithZero({{2, "fail { message: 'no clause matches' }"}}), {Integer(0)}).status(),
      InputError("no clause matches"));
}

TEST_F(InterpreterTest, AKernelRefusesATensorFromAnotherDevice) {
  const auto run = [&](int second_argument, int output_device) {
    v1::Manifest manifest = Program(absl::Substitute("inputs [{ type VECTOR device: 1 }, { type "
                                                     "VECTOR }] outputs { type VECTOR device: $0 }",
                                                     output_device),
                                    absl::Substitute(R"(
        copy { result: 2 source: 1 to_device: 1 };
        allocate { result: 3 type VECTOR device: 1 };
        launch { kernel: 0 arguments: [0, $0, 3] origins: "net.rly:2:3" };
        ret { results: 3 })",
                                                     second_argument));
    manifest.mutable_kernels(0)->set_device(1);
    return Run(manifest, {Ramp(0, 1), Ramp(5, 1)});
  };
  EXPECT_THAT(run(2, 1).value(), ElementsAre(Ramp(5, 2)));
  EXPECT_THAT(run(1, 1), IsInputFaultWith("argument 1 of add (net.rly:2:3): it must be on cpu:1, "
                                          "and is on cpu:0"));
  EXPECT_THAT(run(2, 0), IsInputFaultWith("result 0: it must be on cpu:0, and is on cpu:1"));
}

TEST_F(InterpreterTest, LoadsALibraryOnceForAllTheDevicesThatNameIt) {
  v1::Manifest manifest = Program("", "ret {}");
  const int64_t held = Load(manifest).held_bytes();
  manifest.mutable_kernels(0)->set_device(1);
  EXPECT_EQ(Load(manifest).held_bytes(), held);
}

TEST_F(InterpreterTest, CopiesALongListThereAndBack) {
  const v1::Manifest manifest = Program(kIntegerToInteger, R"(
      make_record { result: 1 };
      call { result: 1 routine: 2 arguments: [0, 1] };
      copy { result: 1 source: 1 from_device: 0 to_device: 1 };
      copy { result: 1 source: 1 from_device: 1 to_device: 0 };
      call { result: 1 routine: 3 arguments: 1 };
      ret { results: 1 })",
                                        {kBuildList, kSumList});
  EXPECT_THAT(Run(manifest, {Integer(500'000)}).value(), ElementsAre(Integer(125'000'250'000)));
}

TEST_F(InterpreterTest, CopiesWhatIsSharedOnce) {
  // A tree of 2^n leaves, in n records. f3 walks down to a leaf.
  const v1::Manifest manifest =
      Program("inputs { type INTEGER } outputs { type INTEGER device: 1 }", R"(
      call { result: 1 routine: 2 arguments: [0, 0] };
      copy { result: 1 source: 1 to_device: 1 };
      call { result: 1 routine: 3 arguments: [0, 1] };
      ret { results: 1 })",
              {Countdown(R"(
      make_record { result: 5 fields: [1, 1] };
      call { routine: 2 arguments: [4, 5] tail: true })"),
               Countdown(R"(
      get_field { result: 5 source: 1 field: 1 };
      call { routine: 3 arguments: [4, 5] tail: true })")});
  Model model = Load(manifest);
  EXPECT_THAT(model.Run({Integer(18)}).value(), ElementsAre(Integer(18)));
  EXPECT_LT(model.held_bytes(), 1 << 20);
}

constexpr char kOpenToOpen[] = "inputs { type OPEN } outputs { type OPEN }";

// Puts in register 5 the vector of register 1 and one element more, if it has fewer than 5,000.
constexpr char kGrow[] = R"(
    allocate_by_rule { result: 5 dtype: "float32" arguments: 1 rule {
      terms [{ operation: OPERATION_EXTENT operands: [0, 0] }, { value: 1 }, { value: 5000 },
             { operation: OPERATION_ADD operands: [0, 1] },
             { operation: OPERATION_LESS operands: [0, 2] }]
      checks { condition: 4 message: "grow: it is too long" }
      shape: 3 } };
    launch { kernel: 8 arguments: [1, 5] };)";

TEST_F(InterpreterTest, RunsOneLoadedModelOnManyShapes) {
  Model model =
      Load(Program(kOpenToOpen, absl::StrCat("move { result: 1 };", kGrow, "ret { results: 5 }")));
  EXPECT_THAT(model.Run({Reals({7, 8})}).value(), ElementsAre(Reals({7, 8, 2})));
  EXPECT_THAT(model.Run({Reals({})}).value(), ElementsAre(Reals({0})));
  EXPECT_THAT(model.Run({Tensor({kFloat32, {5000}})}),
              IsInputFaultWith("grow: it is too long; the argument is float32[5000]"));
  EXPECT_THAT(model.Run({Tensor({kFloat32, {1, 2}})}),
              IsInputFaultWith("must be float32[?], but float32[1, 2] was given"));
  EXPECT_THAT(model.Run({Reals({9})}).value(), ElementsAre(Reals({9, 1})));
}

TEST_F(InterpreterTest, AStaticOutputHasTheSignaturesShape) {
  const v1::Manifest manifest =
      Program("inputs { type VECTOR } outputs { type { dtype: 'float32' shape: [2, 8] } }",
              "ret { results: 0 }");
  EXPECT_THAT(Run(manifest, {Ramp(0, 1)}).value()[0].shape(), ElementsAre(2, 8));
}

TEST_F(InterpreterTest, GrowsAVectorInALoop) {
  const v1::Manifest manifest =
      Program("inputs [{ type INTEGER }, { type OPEN }] outputs { type OPEN }",
              "call { result: 2 routine: 2 arguments: [0, 1] }; ret { results: 2 }",
              {Countdown(absl::StrCat(kGrow, "call { routine: 2 arguments: [4, 5] tail: true }"))});
  const Tensor grown = Run(manifest, {Integer(4'000), Reals({})}).value()[0];
  ASSERT_THAT(grown.shape(), ElementsAre(4'000));
  for (int i = 0; i < 4'000; ++i) ASSERT_EQ(grown.GetDouble(i), i);
}

TEST_F(InterpreterTest, ReadsChecksAndChangesShapes) {
  const v1::Manifest manifest = Program(R"(
      inputs [{ type { dtype: "float32" shape: [-1, -1] } device: 1 }, { type { dtype: "int64" shape: -1 } }]
      outputs [{ type { dtype: "int8" shape: 2 } }, { type { dtype: "float32" shape: [-1, -1] } device: 1 }])",
                                        R"(
      check_type { type { dtype: "float32" shape: [-1, 6] } origin: "call" };
      shape_of { result: 2 dtype: "int8" };
      reshape { result: 3 shape: 1 type { dtype: "float32" shape: [3, -1] } origin: "reshape" };
      ret { results: [2, 3] })");
  const auto run = [&](Shape from, const std::vector<int64_t>& to) {
    return Run(manifest, {Tensor({kFloat32, std::move(from)}), Integers(to)});
  };
  EXPECT_THAT(run({2, 6}, {-1, 4}).value(),
              ElementsAre(Tensor::FromInts({kInt8, {2}}, {2, 6}), Tensor({kFloat32, {3, 4}})));
  EXPECT_THAT(run({2, 5}, {}),
              IsInputFaultWith("call: float32[?, 6] is needed, and float32[2, 5]"));
  EXPECT_THAT(run({128, 6}, {}), IsInputFaultWith("float32[128, 6] does not fit in int8"));
  EXPECT_THAT(run({2, 6}, {12}), IsInputFaultWith("reshape: 2 integers are needed, and int64[1]"));
  EXPECT_THAT(run({2, 6}, {4, 3}), IsInputFaultWith("must be float32[3, ?], and would be"));
  for (const Shape& bad :
       {Shape{3, 5}, {-1, 5}, {-1, -1}, {0, -1}, {-3, -4}, {3, int64_t{1} << 62}}) {
    EXPECT_THAT(run({2, 6}, bad), IsInputFaultWith("reshape: cannot reshape float32[2, 6] to ["));
  }
}

TEST_F(InterpreterTest, ComputesInAStorageAtAnyOffsetOfAWholeElement) {
  // Writes x at the offset, puts x + x at byte 68, and returns that and the whole storage.
  v1::Manifest manifest = Program(R"(
      inputs [{ type VECTOR }, { type INTEGER }, { type INTEGER }, { type INTEGER }]
      outputs [{ type VECTOR }, { type { dtype: "uint8" shape: -1 } }])",
                                  R"(
      allocate_storage { result: 1 size: 1 alignment: 2 origin: "storage" };
      load_constant { result: 4 constant: 2 };
      view_storage { result: 5 storage: 1 offset: 3 shape: 4 type OPEN origin: "tensor" };
      overwrite { destination: 5 source: 0 };
      view { result: 6 source: 1 offset: 68 type VECTOR };
      launch { kernel: 0 arguments: [5, 5, 6] };
      ret { results: [6, 1] })");
  *manifest.mutable_program()->add_constants() = ToProto(Integers({16}));
  Model model = Load(manifest);
  const auto run = [&](int64_t size, int64_t alignment, int64_t offset) {
    return model.Run({Ramp(1, 1), Integer(size), Integer(alignment), Integer(offset)});
  };
  const std::string x(Ramp(1, 1).bytes());
  const std::string twice(Ramp(2, 2).bytes());
  const std::string gap(4, '\0');
  EXPECT_THAT(run(132, 4096, 4).value(),
              ElementsAre(Ramp(2, 2), Tensor({kUInt8, {132}}, gap + x + twice)));
  EXPECT_EQ(run(132, 4096, 0).value()[1].bytes(), x + gap + twice);
  EXPECT_THAT(run(-1, 1, 0), IsInputFaultWith("storage: a storage cannot have -1 bytes"));
  EXPECT_THAT(run(std::numeric_limits<int64_t>::max(), 128, 0), IsInputFaultWith("too large"));
  EXPECT_THAT(run(132, 3, 0), IsInputFaultWith("must be a power of two"));
  EXPECT_THAT(run(132, 1, 72), IsInputFaultWith("tensor: float32[16] at byte 72 does not fit"));
  EXPECT_THAT(run(132, 1, -4), IsInputFaultWith("at byte -4 does not fit"));
  EXPECT_THAT(run(132, 1, 2), IsInputFaultWith("not a multiple of 4"));
  EXPECT_THAT(run(132, 1, 8), IsInputFaultWith("overlaps argument 0"));
}

TEST_F(InterpreterTest, AppendingChangesNoTensorThatIsHeld) {
  // The third instruction leaves room in register 4, which both of the next two want.
  Model model = Load(Program(R"(
      inputs [{ type OPEN }, { type OPEN }]
      outputs [{ type OPEN }, { type OPEN }, { type OPEN }])",
                             R"(
      append { result: 2 rows: 0 more: 0 };
      append { result: 3 rows: 2 more: 2 };
      append { result: 4 rows: 3 more: 0 };
      append { result: 5 rows: 4 more: 1 };
      append { result: 6 rows: 4 more: 0 };
      ret { results: [4, 5, 6] })"));
  EXPECT_THAT(
      model.Run({Reals({1}), Reals({2, 3})}).value(),
      ElementsAre(Reals({1, 1, 1, 1, 1}), Reals({1, 1, 1, 1, 1, 2, 3}), Reals({1, 1, 1, 1, 1, 1})));
  EXPECT_THAT(model.Run({Reals({}), Reals({2})}).value(),
              ElementsAre(Reals({}), Reals({2}), Reals({})));
}

TEST_F(InterpreterTest, AClaimCopiesOnlyWhatCanStillBeRead) {
  constexpr int64_t kBytes = 1 << 20;
  // The tensors of that size that a call needs, if `code` leaves one to claim in register 1.
  const auto tensors_held = [&](std::string_view code) {
    Model model = Load(Program(
        kIntegerToInteger,
        absl::Substitute(
            "allocate { result: 1 type { dtype: 'uint8' shape: $0 } }; $1; ret { results: 0 }",
            kBytes, code)));
    EXPECT_THAT(model.Run({Integer(0)}), IsOk());
    return model.held_bytes() / kBytes;
  };
  const std::string claim = "claim { result: 3 source: 1 is_last_use: true }";
  const std::string view = "view { result: 2 source: 1 type { dtype: 'uint8' } };";
  EXPECT_EQ(tensors_held(claim), 1);
  EXPECT_EQ(tensors_held("claim { result: 3 source: 1 }"), 2);
  EXPECT_EQ(tensors_held("make_record { result: 2 fields: 1 };" + claim), 2);
  EXPECT_EQ(tensors_held(view + claim), 2);
  EXPECT_EQ(tensors_held(view + "release { source: 2 };" + claim), 1);
}

TEST_F(InterpreterTest, RefusesWrongCode) {
  // Register 0 holds an integer, and f2 takes one argument.
  const std::pair<std::string, std::string> cases[] = {
      {"jump { target: 0 }", "the jump to 0 does not go forward"},
      {"jump_unless { target: 2 }", "no instruction 2"},
      {"jump_unless { target: 1 }", "a condition must be one bool, and is int64[]"},
      {"jump_unless_tag { target: 1 }", "register 0 must hold a record, and holds a tensor"},
      {"jump { target: 2 }; move { result: 1 }; move { source: 1 }", "register 1 is empty"},
      {"make_record { fields: [0, 8] }", "no register 8"},
      {"make_record { fields: 0 }; get_field { field: 1 }", "no field 1 among 1"},
      {"make_record {}", "register 0 must hold a tensor, and holds a record"},
      {"append {}", "int64[] on cpu:0 cannot be appended to int64[]"},
      {"claim { source: 1 }", "register 1 is empty"},
      {"draw_key { device: 2 }", "no device 2"},
      {"call {}", "has no callee"},
      {"call { routine: 3 }", "no routine 3"},
      {"call { routine: 1 arguments: 0 }", "only the runner may call main"},
      {"make_closure { routine: 0 }", "only the runner may call prepare"},
      {"call { routine: 2 }", "f2 takes 1 arguments, and has 0"},
      {"call { routine: 2 arguments: 0 tail: true }", "only a function may make a tail call"},
      {"call { closure: 0 }", "must hold a closure"},
      {"make_closure { routine: 2 captured: [0, 0] }", "cannot capture 2 values"},
      {"make_closure { routine: 2 }; call { closure: 0 }", "f2 takes 1 arguments, and has 0"},
      {"read_reference {}", "must hold a reference"},
      {"write_reference {}", "must hold a reference"},
      {"copy { to_device: 2 }", "no device 2"},
      {"copy { from_device: 1 origin: 'here' }",
       "here: cannot copy int64[] from cpu:1 to cpu:0: it is on cpu:0"},
      {"make_reference {}; make_record { fields: 0 }; copy {}", "cannot copy a reference"},
      {"copy { to_device: 1 }; allocate_storage {}", "it must be on cpu:0, and is on cpu:1"},
      {"allocate { type OPEN }", "open or negative"},
      {"check_type { type { dtype: 'int8' shape: -2 } }", "open or negative"},
      {"allocate { type { dtype: 'float32' } }; launch { kernel: 8 arguments: [0, 0] }",
       "it must be float32[?], and is float32[]"},
      {"shape_of { dtype: 'float32' }", "a shape cannot be float32"},
      {"overwrite {}", "only a tensor within a storage"},
      {"allocate { type INTEGER }; overwrite {}", "only a tensor within a storage"},
      {"allocate_storage { result: 1 }; overwrite { destination: 1 }",
       "cannot write int64[] on cpu:0 over uint8[1] on cpu:0"},
      {"ret {}", "there must be 1 results"},
  };
  for (const auto& [code, message] : cases) {
    const v1::Manifest manifest =
        Program(kIntegerToInteger, code + "; ret { results: 0 }", {{1, "ret { results: 0 }"}});
    EXPECT_THAT(Run(manifest, {Integer(1)}), IsInputFaultWith(message)) << code;
  }
  EXPECT_THAT(Run(CallWithZero({{2, "call { routine: 2 arguments: [0, 1] }"}}), {Integer(1)}),
              IsInputFaultWith("f2 does not end with a return"));
}

TEST_F(InterpreterTest, RefusesWrongShapeRules) {
  const std::pair<std::string, std::string> cases[] = {
      {"shape: 0", "no term 0"},
      {"checks {}", "no term 0"},
      {"terms { operation: 99 }", "an operation that this runner does not know"},
      {"terms { operation: OPERATION_ADD operands: [0, 0] }", "term 0: there is no term 0"},
      {"terms { operation: OPERATION_SELECT }", "must have 3 operands"},
      {"terms { operation: OPERATION_EXTENT operands: [1, 0] }", "no argument 1"},
      {"terms { operation: OPERATION_EXTENT operands: [0, 0] }", "needs axis 0 of argument 0"},
      {"terms { value: -2 } shape: 0", "open or negative"},
      {"terms { value: 100000000 } shape: [0, 0]", "too large"},
  };
  for (const auto& [rule, message] : cases) {
    const std::string code =
        absl::StrCat("allocate_by_rule { dtype: 'int8' arguments: 0 rule {", rule, "} }; ret {}");
    EXPECT_THAT(Run(Program("inputs { type INTEGER }", code), {Integer(1)}),
                IsInputFaultWith(message));
  }
}

TEST(ShapeRule, RoundsDownAndReportsOverflow) {
  using enum ShapeRule::Operation;
  const auto apply = [](ShapeRule::Operation operation, int64_t a, int64_t b) {
    ShapeRule rule{.terms = {{kConstant, {}, a}, {kConstant, {}, b}, {operation, {0, 1}}},
                   .shape = {2}};
    if (operation == kSelect) rule.terms[2].operands = {0, 0, 1};
    return Evaluate(rule, {});
  };
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const struct {
    ShapeRule::Operation operation;
    int64_t a, b, result;
  } cases[] = {{kSubtract, 2, 7, -5},   {kMultiply, 2, 7, 14},   {kFloorDivide, -7, 2, -4},
               {kFloorDivide, 7, 2, 3}, {kFloorDivide, 7, 0, 0}, {kFloorMod, -7, 2, 1},
               {kFloorMod, 7, -2, -1},  {kFloorMod, 7, 0, 0},    {kFloorMod, kLeast, -1, 0},
               {kMin, 2, 7, 2},         {kMax, 2, 7, 7},         {kEqual, 2, 2, 1},
               {kLess, 2, 2, 0},        {kSelect, 2, 7, 2},      {kSelect, 0, 7, 7}};
  for (const auto& [operation, a, b, result] : cases) {
    EXPECT_THAT(apply(operation, a, b).value(), ElementsAre(result)) << a << " " << b;
  }
  for (const ShapeRule::Operation operation : {kAdd, kMultiply, kFloorDivide}) {
    EXPECT_THAT(apply(operation, kLeast, -1), IsInputFaultWith("overflows"));
  }
}

TEST(MemoryPool, StaysNearThePeakWhenSizesNeverRepeat) {
  const auto cpu = CpuDevice::Create();
  MemoryPool pool(*cpu, /*capacity=*/int64_t{1} << 30);
  for (int64_t bytes = 1 << 20; bytes < 64 << 20; bytes += 100'003) {
    ASSERT_THAT(pool.TakeComputed(bytes), IsOk());
    ASSERT_THAT(pool.held_bytes(), AllOf(testing::Ge(bytes), testing::Le(bytes * 5 / 2)));
  }
  EXPECT_TRUE(absl::IsResourceExhausted(pool.TakeComputed(int64_t{1} << 31).status()));
  pool.Trim();
  EXPECT_EQ(pool.held_bytes(), 0);
}

}  // namespace
}  // namespace tenon::runner
