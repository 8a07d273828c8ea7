#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/testing/testing.h"
#include "compiler/syntax/parse.h"
#include "compiler/types/infer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::graph {
namespace {

using Case = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kPrelude =
    "type List[A] { Cons(A, List[A]), Nil } type Option[A] { Some(A), None }\n";

class TypesTest : public testing::Test {
 protected:
  absl::StatusOr<Module> Infer(std::string_view text) const {
    TENON_ASSIGN_OR_RETURN(const Module module,
                           ParseModule("m.rly", absl::StrCat(kPrelude, text), {}, blobs_));
    return InferTypes(module);
  }

  // The type of main's result, or else the error.
  std::string ResultOf(std::string_view text) const {
    const absl::StatusOr<Module> module = Infer(text);
    return module.ok() ? module->main()->type.parts.back().ToString() : module.status().ToString();
  }

  ScratchFolder folder_;
  BlobFolder blobs_ = BlobFolder::Open(folder_.path()).value();
};

TEST_F(TypesTest, InfersWhatIsNotStated) {
  constexpr Case kCases[] = {
      {"let %f = fn (%x) { -%x }; %f(1f)", "float32"},
      {"let %twice = fn (%f) { fn (%x) { %f(%f(%x)) } }; %twice(fn (%n) { %n + 1 })(0)", "int32"},
      {"let %second = fn (%pair) { %pair.1 }; %second((1, True))", "bool"},
      {"def @f(%n) { if (%n == 0) { 1f } else { @f(%n - 1) * 2f } } @f(3)", "float32"},
      {"let %r = ref(Nil); ref_write(%r, Cons(1i8, Nil)); ref_read(%r)", "List[int8]"},
      {"match (Some((1, 2f))) { Some((_, %x)) => %x, None => 0f }", "float32"},
      {"split(zeros(shape=[4], dtype=\"int8\"), indices_or_sections=[1])",
       "(Tensor[(1), int8], Tensor[(3), int8])"},
  };
  for (const auto& [text, type] : kCases) EXPECT_EQ(ResultOf(text), type) << text;
}

TEST_F(TypesTest, GivesEachUseOfAPolymorphicFunctionItsOwnTypes) {
  EXPECT_EQ(ResultOf(R"(
    def @map[A, B](%f: fn (A) -> B, %list: List[A]) -> List[B] {
      match (%list) { Nil => Nil, Cons(%head, %tail) => Cons(%f(%head), @map(%f, %tail)) }
    }
    let %same = fn [T](%x: T) { %x };
    (@map(fn (%n) { %n > 0 }, Cons(1, Nil)), @map(Some, Cons(1f, Nil)), %same(1), %same(True)))"),
            "(List[bool], List[Option[float32]], int32, bool)");
}

TEST_F(TypesTest, KeepsAnExtentOpenOnlyIfItMayVary) {
  const std::string main =
      "def @main(%c: bool, %open: Tensor[(?, 2), int8], %fixed: Tensor[(3, 2), int8]) {";
  constexpr Case kCases[] = {
      {"%open + %open", "Tensor[(?, 2), int8]"},
      {"%open + %fixed", "Tensor[(3, 2), int8]"},
      {"sum(%open, axis=0)", "Tensor[(2), int8]"},
      {"concatenate((%open, %fixed))", "Tensor[(?, 2), int8]"},
      {"if (%c) { %open } else { %fixed }", "Tensor[(?, 2), int8]"},
      {"if (%c) { %fixed } else { %open }", "Tensor[(?, 2), int8]"},
      {"vm.shape_of(%open)", "Tensor[(2), int64]"},
  };
  for (const auto& [body, type] : kCases) {
    EXPECT_EQ(ResultOf(absl::StrCat(main, body, "}")), type) << body;
  }
}

TEST_F(TypesTest, PointsAtAFault) {
  EXPECT_EQ(Infer("def @f(%x: int8) { %x }\ndef @main() {\n  abs(@f(1f))\n}").status().message(),
            "m.rly:4:7: error: argument 1 of @f must be int8, and is float32\n"
            "    abs(@f(1f))\n"
            "        ^");
}

TEST_F(TypesTest, NamesTheCauseOfEachFault) {
  constexpr Case kCases[] = {
      {"1 + 1f", "add(int32[], float32[])"},
      {"abs((1, 2))", "it takes tensors"},
      {"if (1) { 1 } else { 2 }", "the condition must be bool"},
      {"if (True) { 1 } else { 2f }", "branch 2 must be int32"},
      {"let %x: bool = 1; %x", "%x must be bool"},
      {"def @main() -> bool { 1 }", "result must be bool"},
      {"let %x = 1; %x(2)", "only a function can be called"},
      {"let %f = fn (%x) { %x }; %f(1, 2)", "takes 1 arguments, and has 2"},
      {"let %f = fn (%x) { %x }; (%f(1), %f(1f))", "must be int32"},
      {"let %f = fn (%x) { %x(%x) }; 1", "contains itself"},
      {"let %f = fn (%x) { -%x }; 1", "state the types"},
      {"def @f[A](%x: A) { -%x } 1", "it takes tensors, and is given A"},
      {"def @f[A, B](%x: A) -> B { %x } 1", "must be B, and is A"},
      {"(1, 2).2", "has no field 2"},
      {"@absent(1)", "there is no @absent"},
      {"Cons(1, Cons(1f, Nil))", "field 2 of Cons"},
      {"ref_read(1)", "argument 1 of ref_read"},
      {"ref_write(ref(1), 1f)", "the value that is written"},
      {"match (1) { Nil => 1, _ => 2 }", "what a pattern is matched with"},
      {"match (Nil) { Nil => 1, Cons(_, Nil) => 2 }", "Cons(_, Cons(_, _))"},
      {"fn (%x: List[bool, bool]) { 1 }", "takes 1 type arguments"},
      {"def @f(%x: bool) { %x } call_lowered(@f, (True,))", "takes a loop function"},
      {"memory.alloc_storage(1f, 64)", "size must be an integer scalar"},
      {"fn (output_names=[\"a\"]) { (1, 2) }", "has 2 outputs"},
  };
  for (const auto& [text, message] : kCases) {
    const absl::Status status = Infer(text).status();
    EXPECT_THAT(status, IsInputFaultWith(message)) << text;
    EXPECT_THAT(status.message(), testing::MatchesRegex("m.rly:2:[0-9]+: error: .*\\^")) << text;
  }
}

// A reference that could hold a list of anything could be written as one type and read as another.
TEST_F(TypesTest, GivesAReferenceOneType) {
  EXPECT_THAT(Infer("let %r = ref(Nil); ref_write(%r, Cons(1, Nil)); Cons(1f, ref_read(%r))"),
              IsInputFaultWith("must be List[float32]"));
}

TEST_F(TypesTest, RefusesATypeThatDoublesAtEachStep) {
  std::string text = "let %x = 1;";
  for (int i = 0; i < 100; ++i) text += "let %x = (%x, %x);";
  EXPECT_THAT(Infer(text + "1"), IsInputFaultWith("too large"));
}

TEST_F(TypesTest, RefusesATypeThatNestsTooDeep) {
  std::string text = "let %x = 1;";
  for (int i = 0; i < 100'000; ++i) text += "let %x = Some(%x);";
  EXPECT_THAT(Infer(text + "1"), IsInputFaultWith("nests more than 200 deep"));
}

TEST_F(TypesTest, TypesALongChainOfGlobals) {
  std::string text = "def @f0(%x) { -%x }";
  for (int i = 1; i <= 20'000; ++i)
    absl::StrAppend(&text, "def @f", i, "(%x) { @f", i - 1, "(%x) }");
  EXPECT_EQ(ResultOf(text + "@f20000(1i8)"), "int8");
}

}  // namespace
}  // namespace tenon::graph
