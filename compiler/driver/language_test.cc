// What programs in the whole graph language compute. Each runs optimised, and as the reference.

#include <algorithm>
#include <iterator>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing/testing.h"
#include "compiler/graph/walk.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/random_graph.h"
#include "compiler/testing/workbench.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::test {
namespace {

using graph::Expr;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Numbers = std::vector<double>;

constexpr std::string_view kLists = R"(type List[A] { Cons(A, List[A]), Nil }
def @up_to(%n: int32) -> List[int32] { if (%n == 0) { Nil } else { Cons(%n, @up_to(%n - 1)) } }
def @map[A, B](%f: fn (A) -> B, %list: List[A]) -> List[B] {
  match (%list) { Nil => Nil, Cons(%head, %tail) => Cons(%f(%head), @map(%f, %tail)) }
}
def @fold[A, B](%f: fn (B, A) -> B, %total: B, %list: List[A]) -> B {
  match (%list) { Nil => %total, Cons(%head, %tail) => @fold(%f, %f(%total, %head), %tail) }
}
)";

Tensor Int(int64_t value) { return Tensor::FromInts({kInt32, {}}, {value}); }
Tensor Flag(bool value) { return Tensor::FromInts({kBool, {}}, {value ? 1 : 0}); }

class LanguageTest : public testing::TestWithParam<std::string_view> {
 protected:
  // The elements of all the outputs.
  absl::StatusOr<Numbers> Run(std::string_view text, const std::vector<Tensor>& inputs = {}) const {
    v1::CompileSpec spec = bench_.SpecOf(absl::StrCat(text, "\n", kLists));
    spec.set_reference(GetParam() == "Reference");
    TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, bench_.Run(spec, inputs));
    Numbers numbers;
    for (const Tensor& output : outputs) {
      std::ranges::copy(output.ToDoubles(), std::back_inserter(numbers));
    }
    return numbers;
  }

  Workbench bench_{GetParam() == "OnAGpu" ? "cuda" : "llvm"};
};

INSTANTIATE_TEST_SUITE_P(Each, LanguageTest, testing::Values("Optimised", "Reference", "OnAGpu"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(LanguageTest, ClosuresKeepWhatTheyCaptured) {
  EXPECT_THAT(Run(R"(def @main(%x: float32) {
    %0 = %x * %x;
    let %adder = fn (%a) { fn (%b) { fn (%c) { %a * 100f + %b * 10f + %c + %0 } } };
    let %one = %adder(1f);
    let %x = 50f;
    (%one(2f)(3f), %one(4f)(%x), %0)
  })",
                  {Floats({}, {0.5})})
                  .value(),
              ElementsAre(123.25, 190.25, 0.25));
}

TEST_P(LanguageTest, FunctionsRecurLocallyMutuallyAndThroughMain) {
  EXPECT_THAT(Run(R"(
    def @even(%n: int32) -> bool { if (%n == 0) { True } else { @odd(%n - 1) } }
    def @odd(%n: int32) -> bool { if (%n == 0) { False } else { @even(%n - 1) } }
    def @main(%n: int32) {
      let %fibonacci = fn (%k) { if (%k < 2) { %k } else { %fibonacci(%k - 1) + %fibonacci(%k - 2) } };
      (%fibonacci(%n), @even(%n), @odd(%n))
    })",
                  {Int(10)})
                  .value(),
              ElementsAre(55, 1, 0));
  EXPECT_THAT(Run("def @main(%x: float32) { if (%x > 100f) { %x } else { @main(%x * 3f) + 1f } }",
                  {Floats({}, {1})})
                  .value(),
              ElementsAre(248));
}

TEST_P(LanguageTest, OnePolymorphicFunctionServesManyTypes) {
  EXPECT_THAT(Run(R"(def @main(%n: int32) {
    let %halves = @map(fn (%k) { (cast(%k, dtype="float32") / 2f, %k > 2) }, @up_to(%n));
    let %add_if = fn (%sum, %pair) { if (%pair.1) { %sum + %pair.0 } else { %sum } };
    (@fold(%add_if, 0f, %halves), @fold(fn (%count, %_) { %count + 1 }, 0, %halves))
  })",
                  {Int(4)})
                  .value(),
              ElementsAre(3.5, 4));
}

TEST_P(LanguageTest, TheFirstPatternThatMatchesIsTaken) {
  const std::string_view program = R"(def @main(%n: int32) {
    match? ((@up_to(%n), %n)) {
      (Cons(_, Nil), _) => -1,
      (Cons(%a, Cons(%b, Nil)), %m) => %a * 100 + %b * 10 + %m,
      (Cons(_, Cons(%b, _)), _) => %b,
    }
  })";
  EXPECT_THAT(Run(program, {Int(1)}).value(), ElementsAre(-1));
  EXPECT_THAT(Run(program, {Int(2)}).value(), ElementsAre(212));
  EXPECT_THAT(Run(program, {Int(9)}).value(), ElementsAre(8));
  EXPECT_THAT(Run(program, {Int(0)}), IsInputFaultWith("test.rly:2:5: no pattern matches"));
}

TEST_P(LanguageTest, EffectsHappenOnceAndInOrder) {
  EXPECT_THAT(Run(R"(def @main() {
    let %cell = ref(0f);
    let %next = fn () { ref_write(%cell, ref_read(%cell) + 1f); ref_read(%cell) };
    let %unused = %next();
    let %before = ref_read(%cell);
    %0 = %next();
    (%before, %0 + %0, %next() * 10f - %next(), (%next(), 7f).1, ref_read(%cell))
  })")
                  .value(),
              ElementsAre(1, 4, 26, 7, 5));
}

TEST_P(LanguageTest, ABranchThatIsNotTakenIsNotComputed) {
  const std::string_view program = R"(def @main(%x: Tensor[(2), float32], %i: int32) {
    if (%i < 2) { take(%x, %i, axis=0) } else { -1f }
  })";
  EXPECT_THAT(Run(program, {Floats({2}, {3, 4}), Int(1)}).value(), ElementsAre(4));
  EXPECT_THAT(Run(program, {Floats({2}, {3, 4}), Int(9)}).value(), ElementsAre(-1));
}

TEST_P(LanguageTest, ABadConstantIndexIsAnErrorEvenInABranchThatIsNotTaken) {
  EXPECT_THAT(Run("fn (%taken: bool) {\nif (%taken) { take(stack((3, 4)), 9) } else { -1 } }",
                  {Flag(false)}),
              IsInputFaultWith("test.rly:2:15: "));
}

TEST_P(LanguageTest, AValueOutlivesTheRoutineThatMadeIt) {
  EXPECT_THAT(Run(R"(
    def @keep(%x: Tensor[(2), float32]) {
      %0 = reshape(nn.softmax(%x - %x) * %x, newshape=[2, 1]);
      (fn () { %0 }, ref(sum(%0) + %0))
    }
    def @main(%x: Tensor[(2), float32]) {
      let %a = @keep(%x);
      let %b = @keep(%x * 10f);
      (%a.0(), ref_read(%a.1), %b.0())
    })",
                  {Floats({2}, {2, 4})})
                  .value(),
              ElementsAre(1, 2, 4, 5, 10, 20));
}

TEST_P(LanguageTest, AListOfAHundredThousandCellsIsBuiltCopiedAndFolded) {
  EXPECT_THAT(Run(R"(def @main(%n: int32) {
    let %list = device_copy(@up_to(%n), src_virtual_device="cpu:1", dst_virtual_device="cpu:0");
    @fold(fn (%sum, %k) { %sum + cast(%k, dtype="int64") }, 0i64, %list)
  })",
                  {Int(100'000)})
                  .value(),
              ElementsAre(5'000'050'000));
}

TEST_P(LanguageTest, RunawayRecursionIsRefusedAtRunTimeAndNeverFolded) {
  const std::string_view program = R"(def @down(%n: int32) -> int32 { @down(%n + 1) + 1 }
    def @main(%taken: bool) { if (%taken) { @down(0) } else { 5 } })";
  EXPECT_THAT(Run(program, {Flag(false)}).value(), ElementsAre(5));
  EXPECT_THAT(Run(program, {Flag(true)}), IsInputFaultWith("limit of stack depth"));
}

TEST_P(LanguageTest, ATailCallTakesNoStack) {
  EXPECT_THAT(Run(R"(def @main(%n: int32) {
    let %loop = fn (%k, %sum) { if (%k == 0) { %sum } else { let %m = %k - 1; %loop(%m, %sum + 2) } };
    %loop(%n, 0)
  })",
                  {Int(1'200'000)})
                  .value(),
              ElementsAre(2'400'000));
}

TEST_P(LanguageTest, AnOpenExtentChangesAsALoopRuns) {
  EXPECT_THAT(Run(R"(
    def @grow(%x: Tensor[(?), float32], %n: int32) -> Tensor[(?), float32] {
      if (%n == 0) { %x } else { @grow(concatenate((%x, sum(%x, keepdims=True))), %n - 1) }
    }
    def @main(%x: Tensor[(2), float32]) { %0 = @grow(%x, 3); (%0, vm.shape_of(%0)) })",
                  {Floats({2}, {1, 2})})
                  .value(),
              ElementsAre(1, 2, 3, 6, 12, 5));
}

TEST_P(LanguageTest, OpenExtentsBroadcastOrAreRefusedAtTheirPlace) {
  const std::string_view sum =
      "def @main(%a: Tensor[(?), float32], %b: Tensor[(?), float32]) {\n"
      "%a + %b }";
  const Tensor three = Floats({3}, {1, 2, 3});
  EXPECT_THAT(Run(sum, {three, Floats({1}, {10})}).value(), ElementsAre(11, 12, 13));
  EXPECT_THAT(Run(sum, {Floats({1}, {10}), three}).value(), ElementsAre(11, 12, 13));
  EXPECT_THAT(Run(sum, {three, Floats({2}, {1, 2})}), IsInputFaultWith("test.rly:2:4: add"));

  const std::string_view narrowing =
      "def @pair(%p: Tensor[(2), float32]) {\n-%p }\n"
      "def @main(%a: Tensor[(?), float32]) { @pair(%a) }";
  EXPECT_THAT(Run(narrowing, {Floats({2}, {1, 2})}).value(), ElementsAre(-1, -2));
  EXPECT_THAT(Run(narrowing, {three}), IsInputFaultWith("test.rly:2:1: "));
}

TEST_P(LanguageTest, AFunctionWritesIntoAStorage) {
  EXPECT_THAT(Run(R"(def @main(%x: Tensor[(2), float32]) {
    let %storage = memory.alloc_storage(16, 64);
    let %whole = memory.alloc_tensor(%storage, 0, full(4, shape=[1]), const_shape=[4]);
    let %half = memory.alloc_tensor(%storage, 8, full(2, shape=[1]), const_shape=[2]);
    let %triple = fn (%p: Tensor[(2), float32], Primitive=1) { %p * 3f };
    let %before = %whole + 1f;
    vm.invoke_tvm_op(%triple, (%x,), (%half,));
    vm.invoke_tvm_op(%triple, (%half,), (%half,));
    let %after = %whole + 1f;
    memory.kill(%storage);
    (%before, %after)
  })",
                  {Floats({2}, {1, 2})})
                  .value(),
              ElementsAre(1, 1, 1, 1, 1, 1, 10, 19));
}

TEST_P(LanguageTest, AFunctionWritesIntoATensorThatItsCallerWasGiven) {
  EXPECT_THAT(Run(R"(
    def @fill(%x: Tensor[(2), float32], %out: Tensor[(2), float32]) {
      vm.invoke_tvm_op(fn (%p: Tensor[(2), float32]) { -%p }, (%x,), (%out,))
    }
    def @main(%x: Tensor[(2), float32]) {
      let %out = memory.alloc_tensor(memory.alloc_storage(8, 4), 0, full(2, shape=[1]));
      @fill(%x, %out);
      %out
    })",
                  {Floats({2}, {1, 2})})
                  .value(),
              ElementsAre(-1, -2));
}

TEST_P(LanguageTest, OnlyTensorsCrossTheEntryPoint) {
  EXPECT_THAT(Run("def @main() { (1, (2, (), 3)) }").value(), ElementsAre(1, 2, 3));
  EXPECT_THAT(Run("def @main() { @up_to(1) }"), IsInputFaultWith("can return only tensors"));
  EXPECT_THAT(Run("def @main(%l: List[bool]) { 1 }"), IsInputFaultWith("only tensors"));
}

TEST(Lets, FuseWithTheirUsers) {
  const Workbench bench;
  const v1::CompileSpec spec = bench.SpecOf(
      "fn (%x: Tensor[(8), float32]) { let %y = exp(%x); let %z = (%y, 1f); %z.0 + %z.1 }");
  EXPECT_EQ(Compile(spec, bench.environment()).value().kernels(), 1);
  EXPECT_THAT(bench.Emit(spec, "fused").value(), Not(HasSubstr("let")));
}

// To search further:  --gtest_filter='RandomGraphs.*' --gtest_repeat=N --gtest_shuffle
void CheckRandomGraphsWithOpenExtents(const Workbench& bench) {
  constexpr int kGraphs = 60;
  const int run = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  for (int seed = run * kGraphs; seed < (run + 1) * kGraphs; ++seed) {
    SCOPED_TRACE(seed);
    const Expr body = RandomGraph(seed, bench.environment().blobs);
    std::mt19937 random(seed);
    std::vector<Tensor> inputs;
    const auto open = [&](const Expr& node, graph::Exprs operands) -> absl::StatusOr<Expr> {
      const auto* variable = node->As<graph::Variable>();
      if (variable == nullptr) return WithOperands(node, std::move(operands));
      inputs.push_back(RandomTensor(node->type.tensor, seed));
      Shape shape = node->shape();
      for (int64_t& extent : shape) extent = random() % 2 == 0 ? kOpenExtent : extent;
      return Input(variable->name, shape, node->dtype());
    };
    const absl::StatusOr<Expr> opened = graph::Rewrite(body, open);
    ASSERT_THAT(opened, IsOk());

    v1::CompileSpec reference = bench.SpecOf(body);
    reference.set_reference(true);
    const std::vector<Tensor> expected = bench.Run(reference, inputs).value();
    const auto found = bench.Run(*opened, inputs);
    ASSERT_THAT(found, IsOk()) << bench.Emit(*opened, "graph").value_or("");
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(IsClose((*found)[i], expected[i])) << bench.Emit(*opened, "fused").value();
    }
  }
}

TEST(RandomGraphs, GiveTheSameResultsWithOpenExtents) {
  CheckRandomGraphsWithOpenExtents(Workbench());
}

TEST(RandomGraphs, GiveTheSameResultsWithOpenExtentsOnAGpu) {
  CheckRandomGraphsWithOpenExtents(Workbench("cuda"));
}

}  // namespace
}  // namespace tenon::test
