// The workflows that follow a check or a benchmark.

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing/testing.h"
#include "server/workflows/fake_farm.h"
#include "server/workflows/fewest.h"
#include "server/workflows/kernel_changes.h"
#include "server/workflows/stages.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using v1::Comparison;

TEST(FewestSearch, FindsExactlyThoseThatAreNeeded) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    FewestSearch::Names all(1 + random() % 40);
    for (size_t i = 0; i < all.size(); ++i) all[i] = absl::StrCat(100 + i);
    std::set<std::string> needed;
    for (unsigned i = 1 + random() % 4; i > 0; --i) needed.insert(all[random() % all.size()]);
    FewestSearch search(all, random() % 5);
    int trials = 0;
    for (; const auto names = search.Next(); ++trials) {
      ASSERT_FALSE(names->empty());
      search.Learn(std::ranges::includes(*names, needed));
    }
    EXPECT_EQ(search.best(), FewestSearch::Names(needed.begin(), needed.end())) << seed;
    EXPECT_LE(trials, 50) << seed;
  }
}

TEST(FewestSearch, EndsIfNoSetPasses) {
  FewestSearch search({"a", "b", "c"}, 0);
  std::vector<size_t> sizes;
  for (; const auto names = search.Next(); search.Learn(false)) sizes.push_back(names->size());
  EXPECT_THAT(sizes, ElementsAre(1, 2, 3));
  EXPECT_EQ(search.best(), std::nullopt);
}

// Each comparison gives the next of `trials`, or fails once there are no more.
Played CompareWithBaseline(const std::vector<std::string>& trials,
                           const absl::Status& failure = absl::InternalError("one too many")) {
  const auto spec = Parse<v1::JobSpec>(
      "kind: JOB_KIND_BENCH compile {} bench { baseline { digest: 'old' median_ms: 4 } }");
  const auto result = Parse<v1::JobResult>(
      "compile { artifact { digest: 'new' } } execution { runner: 'r' bench { median_ms: 5 } }");
  size_t next = 0;
  return Play(*MakeWorkflow({}, spec, result, {}),
              [&](const v1::JobSpec& /*child*/) -> absl::StatusOr<v1::JobResult> {
                if (next == trials.size()) return failure;
                return Parse<v1::JobResult>(
                    absl::StrCat("execution { bench { comparison { ", trials[next++], " } } }"));
              });
}

TEST(Baseline, ASlowdownTakesTwoComparisons) {
  const std::string slower = "verdict: VERDICT_SLOWER ratio: 1.05";
  const std::string same = "verdict: VERDICT_NO_DIFFERENCE ratio: 1";
  const std::string unsure = "verdict: VERDICT_NO_DIFFERENCE ratio: 1.04";
  const std::pair<std::vector<std::string>, Comparison::Verdict> cases[] = {
      {{same}, Comparison::VERDICT_NO_DIFFERENCE},
      {{"verdict: VERDICT_FASTER ratio: 0.9"}, Comparison::VERDICT_FASTER},
      {{slower, slower}, Comparison::VERDICT_SLOWER},
      {{slower, same, same}, Comparison::VERDICT_NO_DIFFERENCE},
      {{unsure, same}, Comparison::VERDICT_NO_DIFFERENCE},
      {{unsure, slower, slower}, Comparison::VERDICT_SLOWER},
  };
  for (const auto& [trials, verdict] : cases) {
    const Played played = CompareWithBaseline(trials);
    ASSERT_THAT(played.outcome, IsOk());
    EXPECT_EQ(played.outcome->baseline().verdict(), verdict);
    ASSERT_THAT(played.children, SizeIs(trials.size()));
    EXPECT_EQ(played.children[0].runner().name(), "r");
    EXPECT_EQ(played.children[0].against_artifact().digest(), "old");
  }
}

TEST(Baseline, OnlyItsOwnFaultMakesAVerdictUnpaired) {
  const Played unfit = CompareWithBaseline({}, absl::InvalidArgumentError("other shapes"));
  EXPECT_THAT(unfit.outcome.value().baseline().unpaired(), HasSubstr("other shapes"));
  EXPECT_EQ(unfit.outcome->baseline().ratio(), 1.25);
  EXPECT_EQ(unfit.outcome->baseline().verdict(), Comparison::VERDICT_NO_DIFFERENCE);
  EXPECT_FALSE(CompareWithBaseline({}, absl::AbortedError("a crash")).outcome.ok());
}

TEST(Baseline, AChangeOfFusionIsSetAgainstItsOwnNodes) {
  const std::vector<v1::KernelChange> causes = CausesOfSlowdown({Parse<v1::BenchResult>(R"(
      profile { symbol: 'large' origin: 'a' median_ms: 50 }
      profile { symbol: 'fused' origin: 'b, c' median_ms: 20 }
      profile { symbol: 'slowed' origin: 'd' median_ms: 8 }
      comparison { against {
        profile { symbol: 'large' origin: 'a' median_ms: 49.9 }
        profile { symbol: 'first' origin: 'b' median_ms: 10 }
        profile { symbol: 'second' origin: 'c' median_ms: 10 }
        profile { symbol: 'slowed' origin: 'renamed' median_ms: 3 } } })")});
  ASSERT_THAT(causes, SizeIs(1));
  EXPECT_EQ(causes[0].symbol(), "slowed");
  EXPECT_EQ(causes[0].baseline_ms(), 3);
}

TEST(Inquiry, TheComparisonStandsIfItsChildrenFail) {
  const auto spec = Parse<v1::JobSpec>(
      "kind: JOB_KIND_CHECK compile {} check { layers: true keeps_fewest: true }");
  const auto result = Parse<v1::JobResult>("compile {} execution { check { outputs {} } }");
  const Played played = Play(*MakeWorkflow({}, spec, result, {}), [](const v1::JobSpec&) {
    return absl::ResourceExhaustedError("no room");
  });
  for (const auto& outcome :
       {played.outcome, Salvage(absl::ResourceExhaustedError("no room"), spec, {result})}) {
    EXPECT_THAT(outcome.value().execution().check().outputs(), SizeIs(1));
    EXPECT_EQ(outcome->no_layers(), "no room");
    EXPECT_EQ(outcome->keep().failure(), "no room");
  }
}

}  // namespace
}  // namespace tenon
