// To search further, set TENON_RANDOM_GRAPHS to COUNT or to COUNT@FIRST_SEED.

#include <cstdlib>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/syntax/print.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/random_open_graph.h"
#include "compiler/testing/workbench.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::test {
namespace {

using graph::Expr;
using Tensors = std::vector<Tensor>;

Tensors InputsOf(const Expr& body, const OpenGraph& graph, std::string_view suffix) {
  const Expr function = FunctionOf(body);
  Tensors inputs;
  for (const Expr& parameter : function->parameters())
    inputs.push_back(graph.inputs.at(absl::StrCat(parameter->As<graph::Variable>()->name, suffix)));
  return inputs;
}

// The outputs of each run in turn. One compile of all the static graphs costs less than three.
absl::StatusOr<Tensors> ReferenceOf(const OpenGraph& graph, const Workbench& bench) {
  graph::Exprs outputs;
  for (const Expr& fixed : graph.fixed)
    outputs.insert(outputs.end(), fixed->operands.begin(), fixed->operands.end());
  const Expr body = graph::MakeTuple(outputs);
  v1::CompileSpec spec = bench.SpecOf(body);
  spec.set_reference(true);
  return bench.Run(spec, InputsOf(body, graph, ""));
}

absl::Status Compare(const OpenGraph& graph, const Workbench& bench) {
  const absl::StatusOr<Tensors> expected = ReferenceOf(graph, bench);
  if (!expected.ok()) return Annotate(expected.status(), "the reference");
  std::vector<Tensors> calls(kRuns);
  for (int run = 0; run < kRuns; ++run)
    calls[run] = InputsOf(graph.open, graph, absl::StrCat("_", run));
  TENON_ASSIGN_OR_RETURN(const std::vector<Tensors> found,
                         bench.RunEach(bench.SpecOf(graph.open), calls));
  auto wanted = expected->begin();
  for (int run = 0; run < kRuns; ++run) {
    for (size_t i = 0; i < found[run].size(); ++i) {
      if (const auto close = IsClose(found[run][i], *wanted++); !close)
        return absl::InternalError(
            absl::StrCat("run ", run, ", output ", i, ": ", close.message()));
    }
  }
  return absl::OkStatus();
}

// A failure shows the shortest start of the graph that has one.
testing::AssertionResult MatchesAtEachSize(uint32_t seed, const Workbench& bench) {
  const BlobFolder& blobs = bench.environment().blobs;
  const absl::StatusOr<OpenGraph> whole = RandomOpenGraph(seed, blobs);
  if (!whole.ok()) return testing::AssertionFailure() << whole.status();
  absl::Status status = Compare(*whole, bench);
  if (status.ok()) return testing::AssertionSuccess();

  OpenGraph least = *whole;
  for (int64_t steps = 1; steps <= kMostOpenSteps; ++steps) {
    const OpenGraph start = RandomOpenGraph(seed, blobs, steps).value();
    if (const absl::Status own = Compare(start, bench); !own.ok()) {
      std::tie(least, status) = std::pair(start, own);
      break;
    }
  }
  auto failure = testing::AssertionFailure() << status << "\n" << ToText(FunctionOf(least.open));
  for (int run = 0; run < kRuns; ++run) {
    failure << "\nrun " << run << ":";
    for (const Tensor& input : InputsOf(least.open, least, absl::StrCat("_", run)))
      failure << " " << input.type().ToString();
  }
  return failure;
}

// Takes every `stride`th seed.
void CheckSeeds(const std::vector<std::string>& targets, uint32_t stride) {
  uint32_t count = 48;
  uint32_t first = 0;
  const char* const stated = std::getenv("TENON_RANDOM_GRAPHS");  // NOLINT(concurrency-mt-unsafe)
  if (stated != nullptr) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(stated, '@');
    ASSERT_TRUE(absl::SimpleAtoi(parts.first, &count) &&
                (parts.second.empty() || absl::SimpleAtoi(parts.second, &first)))
        << "TENON_RANDOM_GRAPHS must be COUNT or COUNT@FIRST_SEED";
  }
  std::vector<std::unique_ptr<Workbench>> benches;
  benches.reserve(targets.size());
  for (const std::string& target : targets) benches.push_back(std::make_unique<Workbench>(target));
  for (uint32_t seed = first; seed < first + count; seed += stride) {
    if (stated != nullptr) std::cerr << "seed " << seed << "\n";  // In case it crashes.
    const size_t which = seed % targets.size();
    EXPECT_TRUE(MatchesAtEachSize(seed, *benches[which]))
        << "seed " << seed << " for " << targets[which];
  }
}

TEST(RandomOpenGraphs, MatchTheStaticReferenceAtThreeSizes) {
  // With tiny caches, even these small products have several blocks, and layers form chains.
  CheckSeeds({"llvm", "llvm -vector-width=128 -l1-cache=1024 -l2-cache=4096",
              "llvm -vector-width=512 -l1-cache=1024"},
             /*stride=*/1);
}

TEST(RandomOpenGraphs, MatchTheStaticReferenceAsPtx) { CheckSeeds({"cuda"}, /*stride=*/8); }

}  // namespace
}  // namespace tenon::test
