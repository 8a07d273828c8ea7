// Plans of whole programs. Each is checked against the expected one, planned again, and run with
// cpu:1 in the GPU's place. The GPU is the default device.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/testing/testing.h"
#include "compiler/graph/equality.h"
#include "compiler/planner/plan.h"
#include "compiler/planner/report.h"
#include "compiler/syntax/module_proto.h"
#include "compiler/syntax/parse.h"
#include "compiler/syntax/print.h"
#include "compiler/target/target_map.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/loop_functions.h"
#include "compiler/testing/random_program.h"
#include "compiler/testing/workbench.h"
#include "compiler/types/infer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::planner {
namespace {

using graph::Module;
using test::Floats;
using testing::ElementsAre;
using testing::HasSubstr;
using Loops = std::map<std::string, graph::LoopFunction>;

// Spells out the shorthand of these tests.
std::string Spelled(std::string_view text, std::string_view gpu) {
  const std::string attributes =
      absl::StrReplaceAll(text, {{"$T", "Tensor[(2), float32]"},
                                 {"on=", "virtual_device="},
                                 {"fixed=", "constrain_result=True, virtual_device="},
                                 {"free=", "constrain_body=False, virtual_device="},
                                 {"from=", "src_virtual_device="},
                                 {"to=", "dst_virtual_device="},
                                 {"takes=", "param_virtual_devices="},
                                 {"gives=", "result_virtual_device="}});
  return absl::StrReplaceAll(
      attributes,
      {{"CPU", "\"cpu:0\""}, {"GPU", gpu}, {"NEAR", "\"cpu:0/near\""}, {"FAR", "\"cpu:0/far\""}});
}

CompilationConfig ConfigWithDefault(std::string_view device) {
  v1::TargetMap targets;
  targets.add_targets("llvm");
  targets.add_targets("cuda");
  targets.set_default_device(device);
  return ConfigOf(targets).value();
}

class PlannerTest : public testing::Test {
 protected:
  Module Typed(std::string_view text, const Loops& loops = {},
               std::string_view gpu = "\"cuda:0\"") const {
    Module module =
        graph::ParseModule("m.rly", Spelled(text, gpu), {}, bench_.environment().blobs).value();
    module.loop_functions = loops;
    return InferTypes(module).value();
  }

  void ExpectPlan(const Module& input, const Module& expected) const {
    for (const Module* module : {&input, &expected}) {
      const absl::StatusOr<Module> planned = PlanDevices(*module, config_);
      ASSERT_THAT(planned, IsOk());
      EXPECT_EQ(FindDifference(*planned, expected), std::nullopt) << ToText(*planned);
    }
  }

  absl::StatusOr<std::vector<Tensor>> Run(const Module& module, std::vector<Tensor> inputs) const {
    v1::CompileSpec spec = bench_.SpecOf("");
    *spec.mutable_source()->mutable_module() =
        EncodeModule(module, bench_.environment().blobs).value();
    spec.mutable_targets()->set_default_device("cpu:1");
    inputs.resize(module.main()->parameters().size(), Floats({}, {0}));
    return bench_.Run(spec, inputs);
  }

  // The program takes as many of `inputs_` as it has parameters.
  void Expect(std::string_view input, std::string_view expected,
              const std::vector<double>& result) const {
    ExpectPlan(Typed(input), Typed(expected));
    for (const std::string_view text : {input, expected}) {
      const auto outputs = Run(Typed(text, {}, "\"cpu:1\""), inputs_);
      ASSERT_THAT(outputs, IsOk());
      EXPECT_EQ(outputs->at(0).ToDoubles(), result);
    }
  }

  std::string Conflict(std::string_view text) const {
    return std::string(PlanDevices(Typed(text), config_).status().message());
  }

  test::Workbench bench_;
  CompilationConfig config_ = ConfigWithDefault("cuda");
  std::vector<Tensor> inputs_ = {Floats({2}, {1, 2}), Floats({2}, {10, 20}),
                                 Floats({2}, {100, 200}), Floats({2}, {1000, 2000})};
};

// Operators.

TEST_F(PlannerTest, PutsEverythingOnTheDefaultDevice) {
  Expect("fn (%a: $T, %b: $T, %c: $T, %d: $T) { (%a + %b) - (%c + %d) }",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[GPU, GPU, GPU, GPU], gives=GPU) {
           (%a + %b) - (%c + %d)
         })",
         {-1089, -2178});
}

constexpr std::string_view kOneSumOnTheCpu = R"(
  fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, GPU, GPU], gives=GPU) {
    device_copy(on_device(%a + %b, fixed=CPU), from=CPU, to=GPU) - (%c + %d)
  })";

TEST_F(PlannerTest, CarriesAnAnnotationBackToTheParameters) {
  Expect("fn (%a: $T, %b: $T, %c: $T, %d: $T) { on_device(%a + %b, on=CPU) - (%c + %d) }",
         kOneSumOnTheCpu, {-1089, -2178});
}

TEST_F(PlannerTest, TakesACopyAsAnAnnotation) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           device_copy(%a + %b, from=CPU, to=GPU) - (%c + %d)
         })",
         kOneSumOnTheCpu, {-1089, -2178});
}

TEST_F(PlannerTest, LeavesTheUserOfTwoPlacedValuesOnTheDefaultDevice) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           on_device(%a + %b, on=CPU) - on_device(%c + %d, on=CPU)
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, CPU, CPU], gives=GPU) {
           device_copy(on_device(%a + %b, fixed=CPU), from=CPU, to=GPU) -
               device_copy(on_device(%c + %d, fixed=CPU), from=CPU, to=GPU)
         })",
         {-1089, -2178});
}

TEST_F(PlannerTest, KeepsASharedValueShared) {
  Expect("fn (%a: $T, %b: $T) { %0 = %a + %b; on_device(%0, on=CPU) * on_device(%0, on=CPU) }",
         R"(fn (%a: $T, %b: $T, takes=[CPU, CPU], gives=GPU) {
           %0 = %a + %b;
           device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU) *
               device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU)
         })",
         {121, 484});
}

TEST_F(PlannerTest, CopiesOnceForEachAnnotation) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T) {
           %0 = %a + %b;
           on_device(%0, on=CPU) - %c + on_device(%0, on=CPU)
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, takes=[CPU, CPU, GPU], gives=GPU) {
           %0 = %a + %b;
           device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU) - %c +
               device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU)
         })",
         {-78, -156});
}

TEST_F(PlannerTest, TakesAnAnnotatedBodyAsTheResultsDevice) {
  Expect("fn (%a: $T, %b: $T, %c: $T) { on_device(on_device(%a + %b, on=GPU) - %c, on=CPU) }",
         R"(fn (%a: $T, %b: $T, %c: $T, takes=[GPU, GPU, CPU], gives=CPU) {
           device_copy(on_device(%a + %b, fixed=GPU), from=GPU, to=CPU) - %c
         })",
         {-89, -178});
}

TEST_F(PlannerTest, DropsAnnotationsThatNeedNoCopy) {
  Expect("fn (%a: $T, %b: $T, %c: $T) { on_device(on_device(%a + %b, on=CPU) - %c, on=CPU) }",
         "fn (%a: $T, %b: $T, %c: $T, takes=[CPU, CPU, CPU], gives=CPU) { %a + %b - %c }",
         {-89, -178});
}

TEST_F(PlannerTest, PutsAConstantWhereItsUserIs) {
  Expect("fn (%a: $T) { device_copy(%a, from=CPU, to=GPU) + 5f }",
         "fn (%a: $T, takes=[CPU], gives=GPU) { device_copy(%a, from=CPU, to=GPU) + 5f }", {6, 7});
}

TEST_F(PlannerTest, PlansOpenExtentsLikeOthers) {
  Expect("fn (%a: Tensor[(?), float32], %b: Tensor[(?), float32]) { %a + %b }",
         R"(fn (%a: Tensor[(?), float32], %b: Tensor[(?), float32], takes=[GPU, GPU], gives=GPU) {
           %a + %b
         })",
         {11, 22});
}

TEST_F(PlannerTest, KeepsAWeightWithAllOfItsConvolutions) {
  inputs_ = {Floats({1, 1, 1, 2}, {1, 2}), Floats({1, 1, 1, 2}, {10, 20}),
             Floats({1, 1, 1, 1}, {3})};
  const std::string parameters = R"(fn (%a: Tensor[(1, 1, 1, 2), float32],
      %b: Tensor[(1, 1, 1, 2), float32], %w: Tensor[(1, 1, 1, 1), float32])";
  Expect(parameters + R"() {
           %0 = on_device(nn.conv2d(%a, %w), on=CPU) + on_device(nn.conv2d(%b, %w), on=CPU);
           on_device(nn.conv2d(on_device(%0, on=GPU), %w, channels=1, kernel_size=[1, 1]), on=CPU)
         })",
         parameters + R"(, takes=[CPU, CPU, CPU], gives=CPU) {
           %0 = device_copy(on_device(nn.conv2d(%a, %w), fixed=CPU), from=CPU, to=GPU);
           %1 = device_copy(on_device(nn.conv2d(%b, %w), fixed=CPU), from=CPU, to=GPU);
           %2 = device_copy(on_device(%0 + %1, fixed=GPU), from=GPU, to=CPU);
           nn.conv2d(%2, %w, channels=1, kernel_size=[1, 1])
         })",
         {99, 198});
}

TEST_F(PlannerTest, GoesThereAndBackAroundADiamond) {
  Expect(R"(fn (%a: $T) {
           %0 = -%a;
           %1 = on_device(-on_device(%0, on=CPU), on=GPU) + on_device(-on_device(%0, on=CPU), on=GPU);
           on_device(-on_device(%1, on=GPU), on=CPU)
         })",
         R"(fn (%a: $T, takes=[CPU], gives=CPU) {
           %0 = -%a;
           %1 = -device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU);
           %2 = -device_copy(on_device(%0, fixed=CPU), from=CPU, to=GPU);
           -device_copy(on_device(%1 + %2, fixed=GPU), from=GPU, to=CPU)
         })",
         {-2, -4});
}

TEST_F(PlannerTest, SendsOneSideOfADiamondAway) {
  Expect(R"(fn (%a: $T, %b: $T) {
           %0 = %a + %b;
           %1 = on_device(-on_device(%0, on=GPU), on=CPU) + -%0;
           on_device(-on_device(%1, on=GPU), on=CPU)
         })",
         R"(fn (%a: $T, %b: $T, takes=[GPU, GPU], gives=CPU) {
           %0 = %a + %b;
           %1 = -device_copy(on_device(%0, fixed=GPU), from=GPU, to=CPU);
           %2 = device_copy(on_device(%1, fixed=CPU), from=CPU, to=GPU) + -%0;
           -device_copy(on_device(%2, fixed=GPU), from=GPU, to=CPU)
         })",
         {22, 44});
}

TEST_F(PlannerTest, CopiesOnlyTheOperandThatIsElsewhere) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           on_device(on_device(%a + %b, on=CPU) - on_device(%c * %d, on=GPU), on=CPU)
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, GPU, GPU], gives=CPU) {
           %a + %b - device_copy(on_device(%c * %d, fixed=GPU), from=GPU, to=CPU)
         })",
         {-99'989, -399'978});
}

// Bindings and functions.

TEST_F(PlannerTest, PlacesALetsValueFromItsUses) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           let %near = %a + %b;
           let %far = %c + %d;
           on_device(%near, on=CPU) - %far
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, GPU, GPU], gives=GPU) {
           let %near = on_device(%a + %b, fixed=CPU);
           let %far = on_device(%c + %d, fixed=GPU);
           device_copy(%near, from=CPU, to=GPU) - %far
         })",
         {-1089, -2178});
}

TEST_F(PlannerTest, CarriesAFunctionsDevicesToItsCalls) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           let %sum = fn (%p, %q) { on_device(%p + %q, on=CPU) };
           %sum(%a, %b) - (%c + %d)
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, CPU, CPU], gives=CPU) {
           let %sum = fn (%p, %q, takes=[CPU, CPU], gives=CPU) { %p + %q };
           %sum(%a, %b) - (%c + %d)
         })",
         {-1089, -2178});
}

TEST_F(PlannerTest, CarriesACallsDeviceToItsFunction) {
  Expect(R"(fn (%a: $T, %b: $T, %c: $T, %d: $T) {
           let %sum = fn (%p, %q) { %p + %q };
           on_device(%sum(%a, %b), on=CPU) - (%c + %d)
         })",
         R"(fn (%a: $T, %b: $T, %c: $T, %d: $T, takes=[CPU, CPU, GPU, GPU], gives=GPU) {
           let %sum = fn (%p, %q, takes=[CPU, CPU], gives=CPU) { %p + %q };
           device_copy(on_device(%sum(%a, %b), fixed=CPU), from=CPU, to=GPU) - (%c + %d)
         })",
         {-1089, -2178});
}

TEST_F(PlannerTest, FollowsAFunctionThatIsPassedAndOneThatIsReturned) {
  Expect(R"(fn (%a: $T, %b: $T) {
           let %shifted = fn (%f) { fn (%p) { %f(on_device(%p, on=CPU)) + %a } };
           let %flip = fn (%q) { -%q };
           %a - %shifted(%flip)(%b)
         })",
         R"(fn (%a: $T, %b: $T, takes=[GPU, CPU], gives=GPU) {
           let %shifted = fn (%f, takes=[GPU], gives=GPU) {
             fn (%p, takes=[CPU], gives=GPU) { %f(device_copy(%p, from=CPU, to=GPU)) + %a }
           };
           let %flip = fn (%q, takes=[GPU], gives=GPU) { -%q };
           %a - %shifted(%flip)(%b)
         })",
         {10, 20});
}

TEST_F(PlannerTest, CollapsesAFunctionInATupleToOneDevice) {
  Expect(R"(fn (%a: $T, %b: $T) {
           let %sum = fn (%p: $T, %q: $T) { %p + on_device(%q, on=CPU) };
           let %pair = (%sum, %a);
           %pair.0(%pair.1, %b)
         })",
         R"(fn (%a: $T, %b: $T, takes=[CPU, CPU], gives=CPU) {
           let %sum = fn (%p: $T, %q: $T, takes=[CPU, CPU], gives=CPU) { %p + %q };
           let %pair = on_device((%sum, %a), fixed=CPU);
           %pair.0(%pair.1, %b)
         })",
         {11, 22});
}

TEST_F(PlannerTest, CopiesAFieldAndNotItsTuple) {
  Expect(R"(fn (%a: $T) {
           let %halves = split(%a, indices_or_sections=2);
           on_device(on_device(%halves, on=CPU).0 - on_device(%halves, on=CPU).1, on=GPU)
         })",
         R"(fn (%a: $T, takes=[CPU], gives=GPU) {
           let %halves = on_device(split(%a, indices_or_sections=2), fixed=CPU);
           device_copy(on_device(%halves.0, fixed=CPU), from=CPU, to=GPU) -
               device_copy(on_device(%halves.1, fixed=CPU), from=CPU, to=GPU)
         })",
         {-1});
}

TEST_F(PlannerTest, MakesTheFunctionsOfTwoBranchesAgree) {
  inputs_.front() = Tensor::FromInts({kBool, {}}, {1});
  Expect(R"(fn (%flag: bool, %b: $T, %c: $T) {
           let %up = fn (%p) { %p + on_device(%b, fixed=CPU) };
           let %down = fn (%q) { %q - %b };
           let %chosen = if (%flag) { %up } else { %down };
           %chosen(%c)
         })",
         R"(fn (%flag: bool, %b: $T, %c: $T, takes=[CPU, CPU, CPU], gives=CPU) {
           let %up = fn (%p, takes=[CPU], gives=CPU) { %p + %b };
           let %down = fn (%q, takes=[CPU], gives=CPU) { %q - %b };
           let %chosen = on_device(if (%flag) { %up } else { %down }, fixed=CPU);
           %chosen(%c)
         })",
         {110, 220});
}

TEST_F(PlannerTest, PlansAcrossGlobals) {
  Expect(R"(def @gap(%p: $T, %q: $T) { %p - on_device(%q, on=CPU) }
            def @main(%a: $T, %b: $T) { @gap(%b, %a) })",
         R"(def @gap(%p: $T, %q: $T, takes=[GPU, CPU], gives=GPU) {
              %p - device_copy(%q, from=CPU, to=GPU)
            }
            def @main(%a: $T, %b: $T, takes=[CPU, GPU], gives=GPU) { @gap(%b, %a) })",
         {9, 18});
}

TEST_F(PlannerTest, KeepsAReferenceWithWhatItHolds) {
  Expect(R"(fn (%a: $T, %b: $T) {
           let %cell = ref(%a);
           ref_write(%cell, on_device(%b, on=CPU));
           %a + ref_read(%cell)
         })",
         R"(fn (%a: $T, %b: $T, takes=[GPU, CPU], gives=GPU) {
           let %cell = on_device(ref(%a), fixed=GPU);
           on_device(ref_write(%cell, device_copy(%b, from=CPU, to=GPU)), fixed=GPU);
           %a + ref_read(%cell)
         })",
         {11, 22});
}

TEST_F(PlannerTest, KeepsADataTypeWithItsFields) {
  const std::string stack = "type Stack[A] { Push(A, Stack[A]), Empty }";
  Expect(stack + R"(fn (%a: $T, %b: $T) {
           let %both = Push(%a, Push(on_device(%b, fixed=CPU), Empty));
           match? (%both) { Push(%top, _) => %top }
         })",
         stack + R"(fn (%a: $T, %b: $T, takes=[CPU, CPU], gives=CPU) {
           let %both = on_device(Push(%a, Push(%b, Empty)), fixed=CPU);
           match? (%both) { Push(%top, _) => %top }
         })",
         {1, 2});
}

// Shapes and memory.

TEST_F(PlannerTest, PutsAShapeOnTheHost) {
  Expect("fn (%a: Tensor[(?), float32]) { vm.shape_of(on_device(%a, fixed=GPU)) }",
         "fn (%a: Tensor[(?), float32], takes=[GPU], gives=CPU) { vm.shape_of(%a) }", {2});
}

TEST_F(PlannerTest, PutsTheSizeOfAStorageOnTheHost) {
  inputs_ = {Tensor::FromInts({kInt64, {}}, {3}), Tensor::FromInts({kInt64, {}}, {64})};
  Expect("fn (%size: int64, %align: int64) { memory.alloc_storage(%size, %align, on=GPU) }",
         R"(fn (%size: int64, %align: int64, takes=[CPU, CPU], gives=GPU) {
           memory.alloc_storage(%size, %align, on=GPU)
         })",
         {0, 0, 0});
}

TEST_F(PlannerTest, PutsAnOffsetAndAShapeOnTheHost) {
  inputs_ = {Tensor::FromInts({kUInt8, {4}}, {5, 6, 7, 8})};
  Expect(R"(fn (%bytes: Storage) {
           memory.alloc_tensor(%bytes, 1, full(2, shape=[1]), const_shape=[2], dtype="int8")
         })",
         R"(fn (%bytes: Storage, takes=[GPU], gives=GPU) {
           memory.alloc_tensor(%bytes, on_device(1, fixed=CPU),
                               on_device(full(2, shape=[1]), fixed=CPU), const_shape=[2], dtype="int8")
         })",
         {6, 7});
}

TEST_F(PlannerTest, PutsANewShapeOnTheHost) {
  Expect("fn (%a: $T) { vm.reshape_tensor(%a, stack((1, 2)), newshape=[1, 2]) }",
         R"(fn (%a: $T, takes=[GPU], gives=GPU) {
           vm.reshape_tensor(%a, on_device(stack((1, 2)), fixed=CPU), newshape=[1, 2])
         })",
         {1, 2});
}

TEST_F(PlannerTest, CopiesAtAFreeAnnotationOnlyIfItMust) {
  const std::string far = "def @far(%p: $T, takes=[FAR], gives=FAR) { %p }";
  Expect(far + R"(def @main(%a: $T, %b: $T, %c: $T, takes=[CPU, NEAR, FAR], gives=NEAR) {
           %0 = @far(on_device(%a, free=CPU)) + @far(on_device(%b, free=CPU));
           on_device(%0 + @far(on_device(%c, free=CPU)), free=CPU)
         })",
         far + R"(def @main(%a: $T, %b: $T, %c: $T, takes=[FAR, NEAR, FAR], gives=NEAR) {
           %0 = @far(%a) + @far(device_copy(%b, from=NEAR, to=FAR));
           device_copy(on_device(%0 + @far(%c), fixed=FAR), from=FAR, to=NEAR)
         })",
         {111, 222});
}

TEST_F(PlannerTest, ExchangesMemoryScopesWithALoopFunction) {
  const std::string parameters = R"(fn (%a: Tensor[(2, 2), float32], %b: Tensor[(2, 2), float32],
                                        %c: Tensor[(2, 2), float32], gives=FAR,)";
  const Module input =
      Typed(parameters + "takes=[CPU, FAR, NEAR]) { call_lowered(@gemm, (%a, %b, %c)) }",
            {{"gemm", test::GemmWithBias(2, {"near", "", "far", "near"})}});
  ExpectPlan(input, Typed(parameters + R"(takes=[NEAR, FAR, NEAR]) {
                 %0 = on_device(device_copy(%c, from=NEAR, to=FAR), fixed=FAR);
                 %1 = on_device(call_lowered(@gemm, (%a, %b, %0)), fixed=NEAR);
                 device_copy(%1, from=NEAR, to=FAR)
               })",
                          {{"gemm", test::GemmWithBias(2, {"near", "far", "far", "near"})}}));
  EXPECT_THAT(Run(input, {Floats({2, 2}, {1, 2, 3, 4}), Floats({2, 2}, {10, 20, 30, 40}),
                          Floats({2, 2}, {1, 2, 3, 4})})
                  .value(),
              ElementsAre(Floats({2, 2}, {51, 112, 113, 254})));
}

// Conflicts.

TEST_F(PlannerTest, GivesBothChainsOfAConflict) {
  EXPECT_EQ(Conflict(R"(fn (%a: $T, %b: $T) {
%0 = abs(%a);
%1 = on_device(exp(%0), on=CPU);
%1 + on_device(%b * %a, on=GPU)
})"),
            R"(m.rly:4:19: error: %a cannot be on both cpu:0 and cuda:0
  %1 + on_device(%b * %a, virtual_device="cuda:0")
                    ^
  m.rly:3:6: on cpu:0, because exp(...) is placed there
    m.rly:3:16: and exp(...) has its operands and its result on one device
    m.rly:2:6: and abs(%a) has its operands and its result on one device
  m.rly:4:6: on cuda:0, because multiply(%b, %a) is placed there
    m.rly:4:19: and multiply(%b, %a) has its operands and its result on one device
  hint: copy it with device_copy(%a, ...), or pass --place auto)");
}

TEST_F(PlannerTest, NeverCopiesAReference) {
  const Module module = Typed(R"(fn (%a: $T) {
    let %cell = on_device(ref(%a), on=CPU);
    on_device(ref_read(device_copy(%cell, from=CPU, to=GPU)), on=GPU)
  })");
  for (const bool automatic : {false, true}) {
    EXPECT_THAT(PlanDevices(module, config_, {automatic}), IsInputFaultWith("is never copied"));
  }
}

TEST_F(PlannerTest, NamesADeviceThatHasNoTarget) {
  EXPECT_THAT(Conflict("fn (%a: $T) { on_device(%a, on=\"metal\") }"), HasSubstr("--target metal"));
}

// Size.

TEST_F(PlannerTest, PlansAChainOfTwoHundredThousandOperators) {
  std::string text = "fn (%a: $T, takes=[CPU], gives=GPU) { %a";
  for (int i = 0; i < 200'000; ++i) text += " + 1f";
  const Module torn = Typed(text + "}");
  const absl::Status conflict = PlanDevices(torn, config_).status();
  EXPECT_THAT(conflict, IsInputFaultWith("and so on, through 1999"));
  EXPECT_LT(conflict.message().size(), 2000);

  const Summary summary = Summarize(Place(torn, config_, {.automatic = true}).value());
  EXPECT_EQ(summary.copies, 1);
  const Module planned = PlanDevices(torn, config_, {.automatic = true}).value();
  EXPECT_EQ(FindDifference(PlanDevices(planned, config_).value(), planned), std::nullopt);
}

// To search further:  --gtest_filter='*RandomProgram*' --gtest_repeat=N --gtest_shuffle
TEST_F(PlannerTest, FindsAConflictInARandomProgramOrAFixedPointWithItsResult) {
  constexpr int kPrograms = 300;
  const CompilationConfig config = ConfigWithDefault("cpu:1");
  const std::vector<Tensor> inputs = {Tensor::FromInts({kInt32, {2}}, {1, -2}),
                                      Tensor::FromInts({kInt32, {2}}, {30, 50}),
                                      Tensor::FromInts({kInt32, {2}}, {-700, 1100})};
  const int run = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  int conflicts = 0;
  int plans_with_copies = 0;
  for (int seed = run * kPrograms; seed < (run + 1) * kPrograms; ++seed) {
    const std::string text = test::RandomProgram(seed, /*annotated=*/true);
    SCOPED_TRACE(text);
    v1::CompileSpec plain = bench_.SpecOf(test::RandomProgram(seed, /*annotated=*/false));
    plain.set_reference(true);
    const auto expected = bench_.Run(plain, inputs);
    ASSERT_THAT(expected, IsOk());

    const Module module = Typed(text);
    absl::StatusOr<Module> planned = PlanDevices(module, config);
    if (!planned.ok()) {
      ++conflicts;
      ASSERT_THAT(planned, IsInputFaultWith("cannot be on both"));
      planned = PlanDevices(module, config, {.automatic = true});
    }
    if (!planned.ok()) {
      ASSERT_THAT(planned, IsInputFaultWith("no copy can go between"));
      continue;
    }
    const std::string planned_text = ToText(*planned);
    SCOPED_TRACE(planned_text);
    plans_with_copies += absl::StrContains(planned_text, "device_copy");
    const absl::StatusOr<Module> again = PlanDevices(Typed(planned_text), config);
    ASSERT_THAT(again, IsOk());
    ASSERT_EQ(FindDifference(*again, *planned), std::nullopt);
    const auto found = Run(*planned, inputs);
    ASSERT_THAT(found, IsOk());
    ASSERT_EQ(*found, *expected);
  }
  // Otherwise the programs have stopped testing one of the two outcomes.
  EXPECT_GT(conflicts, kPrograms / 10);
  EXPECT_GT(plans_with_copies, kPrograms / 10);
}

}  // namespace
}  // namespace tenon::planner
