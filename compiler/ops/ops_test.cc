// The float64 reference shares each operator's definition, so these values were worked out apart.

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/testing/testing.h"
#include "compiler/graph/op_call.h"
#include "compiler/ops/builder.h"
#include "compiler/tensor/evaluate.h"
#include "compiler/testing/graphs.h"
#include "compiler/testing/workbench.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::ops {
namespace {

using graph::Attributes;
using graph::Expr;
using graph::Ints;
using test::Floats;
using test::Input;
using testing::DoubleNear;
using testing::ElementsAre;

Tensor Indices(Shape shape, const Ints& values) {
  return Tensor::FromInts({kInt64, std::move(shape)}, values);
}

// 1, 2, 3, ...
Tensor Counting(Shape shape) {
  Tensor tensor({kFloat32, std::move(shape)});
  for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.SetInt(i, i + 1);
  return tensor;
}

// What the operator's formula gives, having checked that its PTX gives the same.
Tensor Apply(std::string_view op, const std::vector<Tensor>& arguments,
             const Attributes& attributes = {}) {
  graph::Exprs operands;
  te::Tensors placeholders;
  std::vector<const Tensor*> values;
  for (const Tensor& argument : arguments) {
    operands.push_back(graph::MakeLiteral(argument));
    placeholders.push_back(te::Placeholder("x", argument.dtype(), te::ToExprs(argument.shape())));
    values.push_back(&argument);
  }
  const Expr call = test::Op(op, operands, attributes);
  const te::Tensor result = ComputeOf(call, placeholders, te::ToExprs(call->shape()), 0);
  Tensor evaluated = te::Evaluate(result, placeholders, values).value();

  for (size_t i = 0; i < arguments.size(); ++i)
    operands[i] = graph::MakeVariable(std::to_string(i), arguments[i].type());
  const Tensor as_ptx =
      test::Workbench("cuda").Run(test::Op(op, operands, attributes), arguments).value()[0];
  EXPECT_TRUE(as_ptx == evaluated || test::IsClose(as_ptx, evaluated)) << op;
  return evaluated;
}

// A call on float32 inputs of these shapes.
Built Typed(std::string_view op, const std::vector<Shape>& shapes,
            const Attributes& attributes = {}) {
  std::vector<Built> inputs;
  for (const Shape& shape : shapes) inputs.emplace_back(Input("x", shape));
  return Builder({.name = "layer"})(op, inputs, attributes);
}

TEST(Values, ASafeSoftmaxGivesZerosForARowThatIsWhollyMasked) {
  const Tensor scores = Floats({2, 2}, {-INFINITY, -INFINITY, -INFINITY, 3});
  EXPECT_EQ(Apply("nn.safe_softmax", {scores}), Floats({2, 2}, {0, 0, 0, 1}));
}

TEST(Values, Elementwise) {
  EXPECT_EQ(Apply("subtract", {Floats({2, 1}, {10, 20}), Counting({3})}),
            Floats({2, 3}, {9, 8, 7, 19, 18, 17}));
  EXPECT_EQ(Apply("negative", {Floats({2}, {0.0, -2})}), Floats({2}, {-0.0, 2}));
  EXPECT_EQ(Apply("abs", {Indices({2}, {-3, 4})}), Indices({2}, {3, 4}));
  EXPECT_EQ(Apply("power", {Counting({3}), Floats({}, {3})}), Floats({3}, {1, 8, 27}));
  const Tensor large = Apply("greater", {Counting({3}), Floats({}, {2})});
  EXPECT_EQ(Apply("where", {large, Floats({}, {0}), Counting({3})}), Floats({3}, {1, 2, 0}));
}

TEST(Values, Movement) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Apply("reshape", {x}, {{"newshape", Ints{0, -1, 1}}}), Counting({2, 3, 1}));
  EXPECT_EQ(Apply("transpose", {x}), Floats({3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(Apply("broadcast_to", {Counting({2, 1})}, {{"shape", Ints{1, 2, 2}}}),
            Floats({1, 2, 2}, {1, 1, 2, 2}));
  EXPECT_EQ(Apply("concatenate", {Counting({2, 1}), Counting({2, 0}), x}, {{"axis", -1}}),
            Floats({2, 4}, {1, 1, 2, 3, 2, 4, 5, 6}));
  EXPECT_EQ(Apply("strided_slice", {x},
                  {{"begin", Ints{1, INT64_MAX}},
                   {"end", Ints{9, INT64_MIN}},
                   {"strides", Ints{INT64_MAX, -2}}}),
            Floats({1, 2}, {6, 4}));
  EXPECT_EQ(Apply("nn.pad", {Counting({1, 2}), Floats({}, {9})}, {{"pad_width", Ints{1, 0, 0, 1}}}),
            Floats({2, 3}, {9, 9, 9, 1, 2, 9}));
}

TEST(Values, Indexing) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Apply("take", {x, Indices({2}, {-1, 0})}, {{"axis", 1}}), Floats({2, 2}, {3, 1, 6, 4}));
  EXPECT_EQ(Apply("gather", {x, Indices({1, 3}, {1, 0, 1})}, {{"axis", 0}}),
            Floats({1, 3}, {4, 2, 6}));
  EXPECT_EQ(Apply("gather_nd", {x, Indices({2, 2}, {0, 1, 2, 0})}), Floats({2}, {3, 4}));
  EXPECT_EQ(Apply("gather_nd", {x, Indices({1, 2}, {2, 1})}, {{"batch_dims", 1}}),
            Floats({2}, {3, 5}));
}

TEST(Values, WriteRows) {
  for (const char* target : {"llvm", "cuda"}) {
    const auto write = [&](const char* mode, const Ints& starts) {
      const Expr call =
          test::Op("write_rows",
                   {Input("data", {2, 4}), Input("starts", {2}, kInt64), Input("rows", {2, 2})},
                   {{"axis", 1}, {"mode", std::string(mode)}});
      return test::Workbench(target).Run(
          call, {Counting({2, 4}), Indices({2}, starts), Floats({2, 2}, {-1, -2, -3, -4})});
    };
    EXPECT_EQ(write("keep", {0, 2}).value()[0], Floats({2, 4}, {-1, -2, 3, 4, 5, 6, -3, -4}));
    EXPECT_EQ(write("clear", {0, 1}).value()[0], Floats({2, 4}, {-1, -2, 0, 0, 5, -3, -4, 0}));
    EXPECT_EQ(write("wrap", {3, -7}).value()[0], Floats({2, 4}, {-2, 2, 3, -1, 5, -3, -4, 8}));
    EXPECT_THAT(write("keep", {0, 3}), IsInputFaultWith("index 3 is out of range"));
    EXPECT_THAT(write("clear", {-1, 0}), IsInputFaultWith("index -1 is out of range"));
  }
}

TEST(Values, CoarseningAloneRoundsNothing) {
  const Tensor x = test::RandomTensor({kFloat32, {2, 32}}, 0);
  const Expr call = test::Op("coarsen", {Input("x", {2, 32})}, {{"block_size", 16}});
  EXPECT_EQ(test::Workbench().Run(call, {x}).value()[0], x);
}

TEST(Values, Reductions) {
  const Tensor x = Counting({2, 3});
  EXPECT_EQ(Apply("sum", {x}), Floats({}, {21}));
  EXPECT_EQ(Apply("prod", {x}, {{"axis", Ints{0}}}), Floats({3}, {4, 10, 18}));
  EXPECT_EQ(Apply("mean", {x}, {{"axis", Ints{-1}}, {"keepdims", true}}), Floats({2, 1}, {2, 5}));
  EXPECT_EQ(Apply("max", {Indices({2}, {-5, -9})}), Indices({}, {-5}));
  EXPECT_EQ(Apply("min", {Counting({0})}), Floats({}, {INFINITY}));
  EXPECT_THAT(Apply("nn.softmax", {Floats({2}, {0, std::log(3)})}).ToDoubles(),
              ElementsAre(DoubleNear(0.25, 1e-7), DoubleNear(0.75, 1e-7)));
}

TEST(Values, Products) {
  EXPECT_EQ(Apply("matmul", {Counting({2, 1, 2}), Counting({2, 3})}),
            Floats({2, 1, 3}, {9, 12, 15, 19, 26, 33}));
  EXPECT_EQ(Apply("nn.dense", {Counting({1, 2}), Counting({3, 2})}), Floats({1, 3}, {5, 11, 17}));
}

TEST(Values, Convolutions) {
  const Tensor image = Counting({1, 1, 3, 3});
  const Tensor weight = Counting({1, 1, 2, 2});
  EXPECT_EQ(Apply("nn.conv2d", {image, weight}), Floats({1, 1, 2, 2}, {37, 47, 67, 77}));
  EXPECT_EQ(Apply("nn.conv2d", {image, weight}, {{"dilation", Ints{2, 2}}}),
            Floats({1, 1, 1, 1}, {64}));
  EXPECT_EQ(
      Apply("nn.conv2d", {image, weight}, {{"strides", Ints{2, 2}}, {"padding", Ints{1, 0, 0, 0}}}),
      Floats({1, 1, 2, 1}, {11, 67}));
  EXPECT_EQ(Apply("nn.conv2d", {Counting({1, 4, 1, 1}), Counting({2, 2, 1, 1})}, {{"groups", 2}}),
            Floats({1, 2, 1, 1}, {5, 25}));
}

TEST(Values, Pools) {
  const Tensor image = Counting({1, 1, 3, 3});
  Attributes window = {{"pool_size", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"ceil_mode", true}};
  EXPECT_EQ(Apply("nn.max_pool2d", {image}, window), Floats({1, 1, 2, 2}, {5, 6, 8, 9}));
  window["padding"] = Ints{1, 0, 0, 0};
  EXPECT_EQ(Apply("nn.avg_pool2d", {image}, window), Floats({1, 1, 2, 2}, {1.5, 3, 6, 7.5}));
  window["count_include_pad"] = true;
  EXPECT_EQ(Apply("nn.avg_pool2d", {image}, window), Floats({1, 1, 2, 2}, {0.75, 1.5, 6, 7.5}));
}

TEST(TypeRules, NameTheOriginTheCallAndTheFault) {
  EXPECT_EQ(Typed("add", {{2}, {3}}).status().message(),
            "layer: add(float32[2], float32[3]): the extents 2 and 3 do not broadcast");
}

TEST(TypeRules, RefuseWrongDTypes) {
  EXPECT_THAT(Builder(graph::Origin())("add", {Input("x", {}), Input("n", {}, kInt32)}),
              IsInputFaultWith("one dtype"));
  EXPECT_THAT(Builder(graph::Origin())("exp", {Input("n", {}, kInt32)}),
              IsInputFaultWith("floating-point"));
  EXPECT_THAT(Typed("where", {{}, {}, {}}), IsInputFaultWith("must be bool"));
  EXPECT_THAT(Typed("take", {{2}, {}}, {{"axis", 0}}), IsInputFaultWith("must be integers"));
  EXPECT_THAT(Typed("cast", {{}}, {{"dtype", "complex"}}), IsInputFaultWith("complex"));
}

TEST(TypeRules, RefuseWrongShapes) {
  EXPECT_THAT(Typed("write_rows", {{2, 4}, {2}, {2, 2}}, {{"axis", 1}}),
              IsInputFaultWith("a vector of integers"));
  EXPECT_THAT(Typed("reshape", {{6}}, {{"newshape", Ints{4, -1}}}), IsInputFaultWith("6 elements"));
  EXPECT_THAT(Typed("reshape", {{6}}, {{"newshape", Ints{-1, -1}}}), IsInputFaultWith("cannot"));
  EXPECT_THAT(Typed("transpose", {{2, 3}}, {{"axes", Ints{0, -2}}}), IsInputFaultWith("twice"));
  EXPECT_THAT(Typed("sum", {{2}}, {{"axis", Ints{1}}}), IsInputFaultWith("no axis 1"));
  EXPECT_THAT(Typed("concatenate", {{2, 3}, {2}}), IsInputFaultWith("only along axis 0"));
  EXPECT_THAT(Typed("matmul", {{2, 3}, {4, 5}}), IsInputFaultWith("differ: 3 and 4"));
  EXPECT_THAT(Typed("matmul", {{1 << 30, 1}, {1, 1 << 30}}), IsInputFaultWith("too large"));
  EXPECT_THAT(Typed("nn.conv2d", {{1, 4, 5, 5}, {2, 3, 1, 1}}), IsInputFaultWith("4 channels"));
  EXPECT_THAT(Typed("nn.conv2d", {{1, 1, 2, 2}, {1, 1, 3, 3}}), IsInputFaultWith("larger"));
  EXPECT_THAT(Typed("nn.conv2d", {{1, 1, 2, 2}, {1, 1, 1, 1}}, {{"strides", Ints{0, 1}}}),
              IsInputFaultWith("strides must be"));
}

TEST(Builder, ReportsABadIndexWhileFolding) {
  const Built taken = Builder({.name = "lookup"})(
      "take", {graph::MakeLiteral(Counting({3})), graph::MakeLiteral(Indices({}, {3}))},
      {{"axis", 0}});
  EXPECT_THAT(taken, IsInputFaultWith("lookup: index 3 is out of range"));
}

TEST(Builder, UndoesAnyNumberOfReshapesAndTransposes) {
  const Expr x = Input("x", {2, 3});
  Expr reshaped = x;
  Expr transposed = x;
  for (int i = 0; i < 100'000; ++i) {
    reshaped = test::Op("reshape", {reshaped}, {{"newshape", Ints{6}}});
    transposed = test::Op("transpose", {transposed});
  }
  EXPECT_EQ(Builder(graph::Origin()).Reshape(reshaped, {2, 3}).value(), x);
  EXPECT_EQ(Builder(graph::Origin()).Transpose(transposed, {0, 1}).value(), x);
}

}  // namespace
}  // namespace tenon::ops
