#include "compiler/passes/passes.h"

#include <string>
#include <vector>

#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/syntax/print.h"
#include "compiler/testing/graphs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Ints;
using test::AbsentWeight;
using test::Float;
using test::FunctionOf;
using test::Input;
using test::KernelsOf;
using test::Op;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

std::vector<std::string> Fused(const Expr& body) {
  return KernelsOf(Fuse(FunctionOf(body)).value());
}

Expr AlongRows(std::string_view op, const Expr& x) {
  return Op(op, {x}, {{"axis", Ints{-1}}, {"keepdims", true}});
}

TEST(Simplify, FoldsLiteralsAndDropsWhatMovesNothing) {
  const Expr turned = Op("transpose", {Op("transpose", {Input("x", {2, 3})})});
  const Expr same = Op("cast", {Op("concatenate", {turned})}, {{"dtype", "float32"}});
  const Expr square = Op("power", {same, Op("add", {Float(0.5), Float(1.5)})});
  EXPECT_EQ(ToText(Simplify(FunctionOf(square)).value()), R"(fn (%x: Tensor[(2, 3), float32]) {
  multiply(%x, %x)
})");
}

TEST(Simplify, KeepsBothCastsWhenTheFirstLosesBits) {
  const Expr function = FunctionOf(
      Op("cast", {Op("cast", {Input("x", {2})}, {{"dtype", "int8"}})}, {{"dtype", "float32"}}));
  EXPECT_EQ(Simplify(function).value()->body(), function->body());
}

// A product of halves and a cast of it, each with the name of the model's node that it is from.
Expr CastProduct(const std::string& product, const std::string& cast) {
  const Expr x = graph::MakeVariable("x", TensorType{kFloat16, {8, 8}});
  return ops::Builder({.name = cast})
      .Cast(ops::Builder({.name = product})("matmul", {x, x}), kFloat32)
      .value();
}

TEST(Simplify, KeepsARoundingOfAProductThatTheProgramAsksFor) {
  const Expr x = Input("x", {8, 8});
  const ops::Builder cast({.name = "cast"});
  const ops::Built product = ops::Builder({.name = "product"})("matmul", {x, x});
  const Expr function = FunctionOf(cast.Cast(cast.Cast(product, kFloat16), kFloat32).value());
  EXPECT_EQ(Simplify(function).value()->body(), function->body());
}

TEST(Fuse, KeepsAProductOfHalvesWithTheCastThatTakesItsSums) {
  EXPECT_THAT(Fused(Op("nn.softmax", {CastProduct("attention", "attention")})),
              UnorderedElementsAre("matmul cast", "nn.softmax"));
  EXPECT_THAT(Fused(Op("nn.softmax", {CastProduct("product", "cast")})),
              UnorderedElementsAre("matmul", "cast nn.softmax"));
}

TEST(Fuse, StoresNoEpilogueOfAProductThatIsStoredAnyway) {
  const Expr x = Input("x", {8, 8});
  const Expr product = Op("matmul", {x, x});
  const auto mean = [](const Expr& value) { return Op("mean", {value}, {{"axis", Ints{0}}}); };
  EXPECT_THAT(Fused(mean(Op("subtract", {product, mean(product)}))),
              UnorderedElementsAre("matmul", "mean", "subtract mean"));
}

TEST(Simplify, MovesASoftmaxToTheLastAxis) {
  const Expr softmax = Op("nn.softmax", {Input("x", {2, 3})}, {{"axis", 0}});
  EXPECT_EQ(ToText(Simplify(FunctionOf(softmax)).value()), R"(fn (%x: Tensor[(2, 3), float32]) {
  %0 = transpose(%x, axes=[1, 0]);
  %1 = nn.softmax(%0);
  transpose(%1, axes=[1, 0])
})");
}

TEST(SplitConcatenations, KeepsThePartsInOrderAndFewToACall) {
  graph::Exprs parts(2000);
  for (Expr& part : parts) part = Input("x", {3, 2});
  const Expr whole = FunctionOf(Op("concatenate", parts, {{"axis", 1}}));
  const Expr split = SplitConcatenations(whole).value();
  EXPECT_EQ(split->body()->shape(), (Shape{3, 4000}));
  EXPECT_THAT(FunctionOf(split->body())->parameters(), testing::ElementsAreArray(parts));
  for (const Expr& call : graph::CallsOf({.body = split->body()}))
    EXPECT_LE(call->operands.size(), 32);
}

TEST(FoldScales, MovesABatchNormIntoTheWeights) {
  Expr y = Op("nn.conv2d", {Input("x", {1, 2, 5, 5}), AbsentWeight({4, 2, 3, 3})});
  for (const char* op : {"add", "multiply", "add"}) y = Op(op, {y, AbsentWeight({4, 1, 1})});
  EXPECT_EQ(ToText(FoldScales(FunctionOf(y)).value()), R"(fn (%x: Tensor[(1, 2, 5, 5), float32]) {
  %0 = reshape(meta[relay.Constant][0], newshape=[4, 1, 1, 1]);
  %1 = multiply(meta[relay.Constant][1], %0);
  %2 = nn.conv2d(%x, %1);
  %3 = multiply(meta[relay.Constant][2], meta[relay.Constant][0]);
  %4 = add(%3, meta[relay.Constant][3]);
  add(%2, %4)
})");
}

TEST(FoldScales, LeavesASharedResultAndAScaleThatIsNotForEachChannel) {
  const Expr y = Op("nn.conv2d", {Input("x", {1, 2, 4, 4}), AbsentWeight({4, 2, 1, 1})});
  for (const Expr& body :
       {graph::MakeTuple({y, Op("multiply", {y, AbsentWeight({4, 1, 1})})}),
        Op("multiply", {y, AbsentWeight({4})}), Op("multiply", {y, Input("scale", {4, 1, 1})})}) {
    EXPECT_EQ(FoldScales(FunctionOf(body)).value()->body(), body);
  }
}

TEST(ChooseLayouts, TransposesImagesOnlyAtTheEnds) {
  const auto convolve = [](const Expr& x) {
    return Op("nn.conv2d", {x, Input("w", {8, 8, 1, 1})});
  };
  const Expr pooled = Op("nn.max_pool2d", {Op("nn.relu", {convolve(Input("x", {3, 8, 6, 6}))})},
                         {{"pool_size", Ints{2, 2}}});
  const Expr joined =
      Op("concatenate", {Op("add", {convolve(pooled), pooled}), pooled}, {{"axis", 1}});
  std::vector<Shape> transposed;
  const Expr laid_out = Simplify(ChooseLayouts(FunctionOf(joined)).value()).value();
  for (const Expr& call : graph::CallsOf({.body = laid_out->body()})) {
    EXPECT_FALSE(call->Calls("nn.conv2d") && call->attributes().Text("data_layout") != "NHWC");
    if (call->Calls("transpose") && call->shape()[0] == 3) transposed.push_back(call->shape());
  }
  EXPECT_THAT(transposed, ElementsAre(Shape{3, 6, 6, 8}, Shape{3, 16, 5, 5}));
}

TEST(ChooseLayouts, ReordersTheAttributesOfWhatMovesData) {
  const Expr pooled = Op("nn.max_pool2d", {Input("x", {1, 2, 4, 4})}, {{"pool_size", Ints{2, 2}}});
  const Expr padded =
      Op("nn.pad", {pooled, Float(0)}, {{"pad_width", Ints{0, 1, 2, 3, 4, 5, 6, 7}}});
  const Expr joined = Op("concatenate", {padded, padded}, {{"axis", -3}});
  const Expr inside = ChooseLayouts(FunctionOf(joined)).value()->body()->operands[0];
  EXPECT_EQ(inside->attributes().Int("axis"), 3);
  EXPECT_THAT(inside->operands[0]->attributes().List("pad_width"),
              ElementsAre(0, 1, 4, 5, 6, 7, 2, 3));
}

TEST(Fuse, OutlinesAPrimitiveFunctionWithItsScalars) {
  const Expr x = Input("x", {4});
  const Expr y = Op("add", {Op("multiply", {x, Float(2)}), x});
  EXPECT_EQ(ToText(Fuse(FunctionOf(y)).value()), R"(fn (%x: Tensor[(4), float32]) {
  %1 = fn (%p0: Tensor[(4), float32], Primitive=1) {
    %0 = multiply(%p0, 2f);
    add(%0, %p0)
  };
  %1(%x)
})");
}

TEST(Fuse, FindsALayerNormAndASoftmaxThatAreSpeltOut) {
  const Expr x = Input("x", {2, 4, 8});
  const Expr centred = Op("subtract", {x, AlongRows("mean", x)});
  const Expr variance = AlongRows("mean", Op("multiply", {centred, centred}));
  EXPECT_THAT(Fused(Op("divide", {centred, Op("sqrt", {Op("add", {variance, Float(1e-5)})})})),
              ElementsAre("mean subtract multiply mean add sqrt divide"));
  const Expr weights = Op("exp", {Op("subtract", {x, AlongRows("max", x)})});
  EXPECT_THAT(Fused(Op("divide", {weights, AlongRows("sum", weights)})),
              ElementsAre("max subtract exp sum divide"));
}

TEST(Fuse, RepeatsNoWork) {
  const Expr x = Input("x", {4, 8});
  EXPECT_THAT(Fused(Op("add", {x, Op("exp", {AbsentWeight({4, 8})})})),
              UnorderedElementsAre("exp", "add"));
  EXPECT_THAT(Fused(Op("add", {x, Op("exp", {Input("row", {8})})})),
              UnorderedElementsAre("exp", "add"));
  const Expr shared = Op("exp", {x});
  EXPECT_THAT(Fused(graph::MakeTuple({Op("abs", {shared}), Op("sqrt", {shared})})),
              UnorderedElementsAre("exp", "abs", "sqrt"));
}

TEST(Isolate, GivesEachOperatorButAReshapeItsOwnKernel) {
  const Expr flat = Op("reshape", {Op("exp", {Input("x", {2, 2})})}, {{"newshape", Ints{4}}});
  EXPECT_THAT(KernelsOf(Isolate(FunctionOf(Op("abs", {flat}))).value()),
              UnorderedElementsAre("exp", "abs"));
}

TEST(Widen, KeepsParametersAndTheRoundingOfCasts) {
  const Expr rounded = Op("cast", {Input("n", {}, kInt64)}, {{"dtype", "float32"}});
  const Expr y = Op("add", {Op("add", {Input("x", {}), rounded}), Float(0.5)});
  EXPECT_EQ(ToText(Widen(FunctionOf(y), /*keep_parameters=*/true).value()),
            R"(fn (%x: float32, %n: int64) {
  %0 = cast(%x, dtype="float64");
  %1 = cast(%n, dtype="float32");
  %2 = cast(%1, dtype="float64");
  %3 = add(%0, %2);
  add(%3, 0.5f64)
})");
}

}  // namespace
}  // namespace tenon::passes
