#include <string>
#include <vector>

#include "compiler/backends/contraction.h"
#include "compiler/backends/cpu/backend.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/kernel.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"
#include "compiler/testing/execute.h"
#include "compiler/testing/graphs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using test::AbsentWeight;
using test::Float;
using test::FunctionOf;
using test::Input;
using test::KernelsOf;
using test::Op;
using testing::UnorderedElementsAre;

RegisterTile TileOf(std::string_view target, const std::vector<std::string>& features,
                    DType dtype = kFloat32) {
  return CpuModel::For(Target::Parse(target).value(), features).Tile(dtype);
}

// The function of `body`, ready to be fused for AVX2.
Expr Packed(const Expr& body, const std::string& options = "", bool is_own = true) {
  const Target target = Target::Parse("llvm -mcpu=x86-64-v3 " + options).value();
  const auto backend = CreateCpuBackend(target, {}).value();
  const auto owns = [&](graph::DeviceIndex) { return is_own; };
  const Expr laid_out =
      passes::ChooseLayouts(backend->Legalize(FunctionOf(body), owns).value()).value();
  return passes::Simplify(backend->Pack(laid_out, owns).value()).value();
}

std::optional<Contraction> ContractionOf(const Expr& call) {
  return Contraction::Recognize(Kernel({call->operands, call}, "").steps().back().result);
}

// For each axis of the result: "l" if only the left operand has it, "r", "b" for both, or "-".
std::string SidesOf(const Contraction& contraction) {
  std::string sides;
  for (const Contraction::Axis& axis : contraction.axes)
    sides += axis.in_left ? (axis.in_right ? 'b' : 'l') : (axis.in_right ? 'r' : '-');
  return sides;
}

TEST(CpuModel, DerivesItsTileFromTheRegisters) {
  EXPECT_EQ(TileOf("llvm", {}), (RegisterTile{5, 8}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma"}), (RegisterTile{6, 16}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma"}, kFloat64), (RegisterTile{6, 8}));
  EXPECT_EQ(TileOf("llvm", {"avx", "fma", "avx512f", "avx512vl"}), (RegisterTile{6, 64}));
  EXPECT_EQ(TileOf("llvm -vector-width=512", {"avx", "fma"}), (RegisterTile{6, 64}));
  EXPECT_EQ(TileOf("llvm", {"neon"}), (RegisterTile{6, 16}));
}

TEST(Contraction, DescribesAStackOfProductsOfHalves) {
  const Contraction product = ContractionOf(Op("matmul", {Input("a", {2, 3, 4, 5}, kFloat16),
                                                          Input("b", {3, 5, 6}, kFloat16)}))
                                  .value();
  EXPECT_EQ(product.types, (ContractionTypes{kFloat16, kFloat16, kFloat32}));
  EXPECT_EQ(SidesOf(product), "lblr");
  EXPECT_EQ(loop::AsInt(product.depth.count()), 5);
}

TEST(Contraction, DescribesAConvolutionWithItsPaddingButNoDepthwiseOne) {
  const auto convolve = [](int64_t groups) {
    return ContractionOf(Op("nn.conv2d",
                            {Input("x", {2, 5, 5, 4}), Input("w", {3, 3, 4 / groups, 8})},
                            {{"data_layout", "NHWC"},
                             {"kernel_layout", "HWIO"},
                             {"padding", Ints{1}},
                             {"groups", groups}}));
  };
  const Contraction convolution = convolve(1).value();
  EXPECT_EQ(SidesOf(convolution), "lllr");
  EXPECT_EQ(loop::AsInt(convolution.depth.count()), 36);
  EXPECT_EQ(loop::AsInt(convolution.left.inside), std::nullopt);
  EXPECT_EQ(loop::AsInt(convolution.right.inside), 1);
  EXPECT_FALSE(convolve(4).has_value());
}

TEST(MicroKernel, WithOperandsNarrowerThanItsSumsIsOneMoreRow) {
  constexpr int64_t kRows = 7;
  constexpr int64_t kDepth = 19;
  constexpr int64_t kWidth = 8;
  constexpr int64_t kColumns = 2 * kWidth;
  CpuModel cpu = CpuModel::For({"llvm"}, {});
  cpu.micro_kernels.insert(
      cpu.micro_kernels.begin(),
      {.types = {kUInt8, kInt8, kInt32}, .tile = {4, kWidth}, .packing = Packing::kPanels});

  const te::Tensor left = te::Placeholder("left", kUInt8, {kRows, kDepth});
  const te::Tensor panels = te::Placeholder("panels", kInt8, {2, kDepth, kWidth});
  const te::Tensor sums = te::Reduce(
      "sums", {kRows, kColumns}, te::Reducer::kSum, {kDepth},
      [&](const te::Exprs& i, const te::Exprs& k) {
        return Cast(kInt32, left({i[0], k[0]})) *
               Cast(kInt32, panels({FloorDiv(i[1], kWidth), k[0], FloorMod(i[1], kWidth)}));
      });
  Knobs knobs;
  const loop::Function function = {"f",
                                   {left.buffer(), panels.buffer(), sums.buffer()},
                                   BuildContraction(Contraction::Recognize(sums).value(), sums,
                                                    te::Region::Whole(sums), cpu, knobs)};

  std::vector<int64_t> a(kRows * kDepth);
  std::vector<int64_t> b(kDepth * kColumns);
  for (int64_t i = 0; i < std::ssize(a); ++i) a[i] = i * 37 % 256;
  for (int64_t i = 0; i < std::ssize(b); ++i) b[i] = i * 91 % 256 - 128;
  std::vector<int64_t> expected(kRows * kColumns);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    const int64_t column = i % kColumns;
    for (int64_t k = 0; k < kDepth; ++k)
      expected[i] += a[i / kColumns * kDepth + k] *
                     b[(column / kWidth * kDepth + k) * kWidth + column % kWidth];
  }
  const TensorType type{kInt32, {kRows, kColumns}};
  const std::string found = test::Execute(function,
                                          {Tensor::FromInts({kUInt8, {kRows, kDepth}}, a),
                                           Tensor::FromInts({kInt8, {2, kDepth, kWidth}}, b)},
                                          std::string(type.bytes(), '\0'));
  EXPECT_EQ(Tensor(type, found).ToInts(), expected);
}

TEST(Legalize, LeavesTheSumsOfHalvesUnroundedForACastToFloat32) {
  const Expr x = Input("x", {8, 8}, kFloat16);
  const ops::Builder gemm({.name = "gemm"});
  EXPECT_TRUE(
      Packed(gemm.Cast(gemm("matmul", {x, x}), kFloat32).value())->body()->Calls("packed.matmul"));
}

TEST(Pack, LeavesTheContractionsOfOtherDevices) {
  const Expr x = Input("x", {8, 8}, kFloat16);
  const Expr product = Op("matmul", {x, x});
  EXPECT_EQ(Packed(product, "", /*is_own=*/false)->body(), product);
}

TEST(Pack, UsesWinogradWhereItPays) {
  const auto side_for = [](const Shape& image, const Expr& weight, const char* options = "") {
    const Expr y = Op("nn.conv2d", {Input("x", image), weight}, {{"padding", Ints{1}}});
    for (const Expr& node : PostOrder(Packed(y, options))) {
      if (node->Calls("winograd.conv2d")) return node->attributes().Int("side");
    }
    return int64_t{0};
  };
  const Expr weight = AbsentWeight({96, 96, 3, 3});
  EXPECT_EQ(side_for({1, 96, 20, 20}, weight), 4);
  EXPECT_EQ(side_for({1, 96, 20, 20}, weight, "-winograd=2"), 2);
  EXPECT_EQ(side_for({1, 96, 20, 20}, weight, "-winograd=0"), 0);
  // Few tiles would wait for their weights.
  EXPECT_EQ(side_for({1, 96, 8, 8}, weight), 2);
  EXPECT_EQ(side_for({1, 96, 3, 3}, weight), 0);
  EXPECT_EQ(side_for({8, 96, 8, 8}, weight), 4);
  // The transforms would cost more than they save.
  EXPECT_EQ(side_for({1, 3, 200, 200}, AbsentWeight({96, 3, 3, 3})), 0);
  EXPECT_EQ(side_for({1, 96, 20, 20}, Input("w", weight->shape())), 0);
  EXPECT_EQ(side_for({kOpenExtent, 96, 20, 20}, weight), 4);
}

TEST(Pack, LeavesAConvolutionFreeToFuseItsBiasResidualAndRelu) {
  const Expr x = Input("x", {1, 5, 5, 8});
  const Expr y = Op("nn.conv2d", {x, AbsentWeight({1, 1, 8, 8})},
                    {{"data_layout", "NHWC"}, {"kernel_layout", "HWIO"}});
  const Expr block = Op("nn.relu", {Op("add", {Op("add", {y, AbsentWeight({8})}), x})});
  EXPECT_THAT(
      KernelsOf(passes::Fuse(Packed(block)).value()),
      UnorderedElementsAre(testing::EndsWith("packed.panels"), "packed.conv2d add add nn.relu"));
}

TEST(Pack, LeavesAProductFreeToFuseItsGelu) {
  const Expr y = Op("matmul", {Input("x", {4, 8}), AbsentWeight({8, 32})});
  const Expr gate = Op("add", {Op("erf", {Op("divide", {y, Float(1.41)})}), Float(1)});
  const Expr gelu = Op("multiply", {Op("multiply", {y, gate}), Float(0.5)});
  EXPECT_THAT(
      KernelsOf(passes::Fuse(Packed(gelu)).value()),
      UnorderedElementsAre("packed.panels", "packed.matmul divide erf add multiply multiply"));
}

}  // namespace
}  // namespace tenon::backends
