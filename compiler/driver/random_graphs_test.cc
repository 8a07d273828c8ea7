// To search further:  --gtest_filter='RandomGraphs.Match*' --gtest_repeat=N --gtest_shuffle

#include <unordered_map>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"
#include "compiler/syntax/print.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/random_graph.h"
#include "compiler/testing/workbench.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::test {
namespace {

using graph::Expr;
using Tensors = std::vector<Tensor>;

// The outputs, with every input and weight taken for a literal. One that comes of a product, a
// window or a large tensor stays a call.
graph::Exprs Folded(const Expr& body, const Tensors& inputs, const BlobFolder& blobs) {
  const Expr function = passes::ExpandComposites(FunctionOf(body)).value();
  std::unordered_map<Expr, Tensor> given;
  for (size_t i = 0; i < inputs.size(); ++i) given.emplace(function->parameters()[i], inputs[i]);
  const auto fold = [&](const Expr& node, graph::Exprs operands) -> absl::StatusOr<Expr> {
    if (given.contains(node)) return graph::MakeLiteral(given.at(node));
    if (const auto* weight = node->As<graph::Weight>()) {
      const MappedFile file = blobs.Read(weight->blob).value();
      return graph::MakeLiteral(Tensor(node->type.tensor, std::string(file.bytes())));
    }
    TENON_ASSIGN_OR_RETURN(const Expr call, WithOperands(node, std::move(operands)));
    return graph::Fold(call);
  };
  return graph::Rewrite(function->body(), fold).value()->operands;
}

void ExpectClose(std::string_view way, const absl::StatusOr<Tensors>& found,
                 const Tensors& expected) {
  ASSERT_THAT(found, IsOk()) << way;
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(IsClose(found->at(i), expected[i])) << way << ", output " << i;
}

TEST(RandomGraphs, MatchTheReferenceOptimizedFoldedAndAsPtx) {
  constexpr int kGraphs = 60;
  // With tiny caches, even these small products have several blocks.
  const Workbench benches[] = {Workbench("llvm"),
                               Workbench("llvm -vector-width=128 -l1-cache=1024 -l2-cache=4096"),
                               Workbench("llvm -vector-width=512 -l1-cache=1024")};
  const Workbench gpu("cuda");
  const int run = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  int folded_outputs = 0;
  for (int seed = run * kGraphs; seed < (run + 1) * kGraphs; ++seed) {
    const Workbench& bench = benches[seed % std::size(benches)];
    const Expr body = RandomGraph(seed, bench.environment().blobs);
    const Expr function = FunctionOf(body);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToText(function)));
    Tensors inputs;
    for (const Expr& parameter : function->parameters())
      inputs.push_back(RandomTensor(parameter->type.tensor, inputs.size()));
    v1::CompileSpec reference = bench.SpecOf(body);
    reference.set_reference(true);
    const absl::StatusOr<Tensors> expected = bench.Run(reference, inputs);
    ASSERT_THAT(expected, IsOk());

    ExpectClose("optimised", bench.Run(body, inputs), *expected);
    ExpectClose("PTX", gpu.Run(RandomGraph(seed, gpu.environment().blobs), inputs), *expected);
    const graph::Exprs folded = Folded(body, inputs, bench.environment().blobs);
    for (size_t i = 0; i < folded.size(); ++i) {
      const auto* literal = folded[i]->As<graph::Literal>();
      if (literal == nullptr) continue;
      ++folded_outputs;
      EXPECT_TRUE(IsClose(literal->value, (*expected)[i])) << "folded, output " << i;
    }
  }
  EXPECT_GE(folded_outputs, kGraphs / 2);
}

}  // namespace
}  // namespace tenon::test
