#include "server/workflows/workflow.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/rpc/error_proto.h"
#include "base/testing/testing.h"
#include "server/workflows/fake_farm.h"
#include "server/workflows/stages.h"
#include "server/workflows/suspects.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

TEST(Stages, ACheckWithAMismatchIsJudgedAndThenSearched) {
  const auto spec = Parse<v1::JobSpec>("kind: JOB_KIND_CHECK compile {} check { expected {} }");
  const auto wrong = Parse<v1::Execution>("check { outputs { verdict: VERDICT_DIFFERENCE } }");
  Products products;
  std::vector<Stage> stages;
  for (Stage stage = Stage::kAccepted; stage != Stage::kDone; stages.push_back(stage)) {
    if (stage == Stage::kCompile) products.result.mutable_compile();
    if (stage == Stage::kRun || stage == Stage::kJudge) AddExecution(wrong, products);
    stage = StageAfter(stage, spec, products);
  }
  EXPECT_THAT(stages,
              ElementsAre(Stage::kCompile, Stage::kRun, Stage::kCompileReference,
                          Stage::kCompilePlain, Stage::kJudge, Stage::kChildren, Stage::kDone));
}

constexpr char kManifest[] = R"(
  kernels { symbol: 'pad' } kernels { symbol: 'first' } kernels { symbol: 'second' }
  program {
    routines { name: 'prepare' instructions { launch { kernel: 0 origins: ['a', 'norm'] } } }
    routines {
      name: 'main'
      instructions { launch { kernel: 0 origins: 'a' } }
      instructions { launch { kernel: 1 origins: ['a', 'b'] } }
      instructions { launch { kernel: 2 origins: ['c', 'd', 'e'] } }
    }
  })";

TEST(Suspects, LeaveOutAPaddingAndTakeInFoldedWeights) {
  std::vector<Origins> parts;
  for (const Suspect& each : SuspectsIn(Parse<v1::Manifest>(kManifest)))
    parts.push_back(each.origins);
  EXPECT_THAT(parts,
              ElementsAre(Origins{"a", "b"}, Origins{"a", "b", "norm"}, Origins{"c", "d", "e"}));
}

// A part is wrong if it has the node d, and is fused.
absl::StatusOr<v1::JobResult> FarmWithAFault(const v1::JobSpec& spec) {
  if (spec.kind() == v1::JOB_KIND_PLAN) return Parse<v1::JobResult>("plan { module { size: 7 } }");
  if (spec.kind() == v1::JOB_KIND_RUN)
    return Parse<v1::JobResult>("execution { outputs { name: 'part0_in0' } }");
  v1::JobResult result;
  for (const v1::Part& part : spec.compile().dissection().parts()) {
    v1::OutputCheck& output = *result.mutable_execution()->mutable_check()->add_outputs();
    output.set_name(absl::StrCat("part", result.compile().parts_size(), "_out0"));
    output.set_passed(std::ranges::count(part.origins(), "d") == 0 ||
                      spec.compile().optimize_through() == "none");
    *result.mutable_compile()->add_parts() = part;
  }
  return result;
}

std::unique_ptr<Workflow> DivergenceSearch(const std::string& settings) {
  return MakeWorkflow(
      {}, Parse<v1::JobSpec>("kind: JOB_KIND_CHECK compile {} " + settings),
      Parse<v1::JobResult>(
          "compile { targets { targets: 'llvm -mcpu=x' } optimizations: ['none', 'fuse'] }"
          "execution { check { outputs { verdict: VERDICT_DIFFERENCE } } }"),
      Parse<v1::Manifest>(kManifest));
}

TEST(Divergence, NamesTheKernelAndTheOptimization) {
  const v1::Divergence found =
      Play(*DivergenceSearch(""), FarmWithAFault).outcome.value().first_divergence();
  EXPECT_EQ(found.kernel(), "second");
  EXPECT_THAT(found.nodes(), ElementsAre("c", "d", "e"));
  EXPECT_EQ(found.optimization(), "fuse");
  EXPECT_FALSE(found.has_shrunk());
}

TEST(Divergence, ShrinksToTheWrongNode) {
  const Played played = Play(*DivergenceSearch("check { shrinks: true }"), FarmWithAFault);
  const v1::Reproducer& shrunk = played.outcome.value().first_divergence().shrunk();
  EXPECT_THAT(shrunk.nodes(), ElementsAre("d"));
  EXPECT_EQ(shrunk.module().size(), 7);
  EXPECT_EQ(shrunk.inputs(0).name(), "part0_in0");
  EXPECT_THAT(shrunk.script(), HasSubstr("--target 'llvm -mcpu=x'"));
}

TEST(Divergence, BindsTheModelsInputsForItsPartsAndLeavesTheTimeoutToTheParent) {
  const Played played =
      Play(*DivergenceSearch(
               "timeout_ms: 5 inputs { name: 'n' tensor { type { dtype: 'int8' } data: 'x' } }"),
           FarmWithAFault);
  const v1::JobSpec& check = played.children.at(1);
  EXPECT_EQ(check.compile().inputs(0).data(), "x");
  EXPECT_EQ(check.inputs(0).name(), "part0_in0");
  EXPECT_EQ(check.timeout_ms(), 0);
  EXPECT_TRUE(check.detached());
}

TEST(Divergence, SaysWhyItFoundNone) {
  const auto right = [](const v1::JobSpec&) { return v1::JobResult(); };
  EXPECT_THAT(Play(*DivergenceSearch(""), right).outcome.value().no_divergence(),
              HasSubstr("is right for its own inputs"));
  const auto lost = [](const v1::JobSpec&) { return absl::UnavailableError("no runner"); };
  EXPECT_EQ(Play(*DivergenceSearch(""), lost).outcome.value().no_divergence(), "no runner");
}

// One kernel, which takes half as long with any other value of its knob.
absl::StatusOr<v1::JobResult> FarmWithAKnob(const v1::JobSpec& spec) {
  const auto ms = [](const v1::CompileSpec& model) {
    return model.tuning().schedules().empty() || model.tuning().schedules(0).settings().empty()
               ? 2.0
               : 1.0;
  };
  return Parse<v1::JobResult>(absl::StrCat(
      "compile { tunable { schedule { symbol: 'k' } knobs { name: 'n' value: 1 options: [1, 2, 3, "
      "4, 5, 6, 7, 8, 9] } } }",
      "execution { runner: 'a' bench { median_ms: 2 profile { symbol: 'k' median_ms: ",
      ms(spec.compile()), "} comparison { ratio: ", ms(spec.compile()) / ms(spec.against()),
      " against { profile { symbol: 'k' median_ms: ", ms(spec.against()), " } } } } }"));
}

std::unique_ptr<Workflow> Tuning() {
  return MakeWorkflow(
      Parse<v1::Job>("id: 'job'"),
      Parse<v1::JobSpec>(
          "kind: JOB_KIND_TUNE compile {} tune { budget_ms: 7000 trial_timeout_ms: 9 }"),
      {}, {});
}

TEST(Tuning, KeepsAGainAndEndsWithinItsBudget) {
  const Played played = Play(*Tuning(), FarmWithAKnob);
  EXPECT_EQ(played.outcome.value().tune().ratio(), 0.5);
  EXPECT_THAT(played.kept, SizeIs(1));
  ASSERT_THAT(played.children, SizeIs(6));
  EXPECT_EQ(played.children[1].runner().name(), "a");
  EXPECT_EQ(played.children[1].timeout_ms(), 9);
}

TEST(Tuning, AsksForTheSameChildrenWhenItIsPlayedAgain) {
  const auto children = [] {
    std::string text;
    for (const v1::JobSpec& child : Play(*Tuning(), FarmWithAKnob).children)
      text += child.SerializeAsString();
    return text;
  };
  const std::string first = children();
  EXPECT_EQ(children(), first);
}

}  // namespace
}  // namespace tenon
