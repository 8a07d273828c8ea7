// AArch64 artifacts, run under qemu-user and compared with the native float64 reference.

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <variant>

#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/testing/testing.h"
#include "compiler/driver/compile.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/executor/binding.h"
#include "runner/executor/compare.h"
#include "runner/executor/generate.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"
#include "tenon/v1/job.pb.h"
#include "tests/aarch64/qemu_device.h"

namespace tenon::runner {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr char kAArch64[] = "llvm -mtriple=aarch64-linux-gnu";

std::string Environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Each test builds one module, whose nodes are named by their indices.
class AArch64Test : public testing::Test {
 protected:
  void SetUp() override { StartQemu(/*has_dot_product=*/false); }

  void StartQemu(bool has_dot_product) {
    qemu_.reset();
    const QemuTools tools{.qemu = Environment("TENON_AARCH64_QEMU"),
                          .system_root = Environment("TENON_AARCH64_SYSROOT"),
                          .clang = Environment("TENON_TOOLCHAIN") + "/bin/clang",
                          .has_dot_product = has_dot_product};
    if (access(tools.qemu.c_str(), X_OK) != 0) GTEST_SKIP() << "no qemu; ./dev test installs it";
    absl::StatusOr<std::unique_ptr<Device>> device = CreateQemuDevice(tools, folder_.path());
    ASSERT_THAT(device.status(), IsOk());
    qemu_ = *std::move(device);
  }

  int Input(const Shape& shape, DType dtype = kFloat32) {
    parameters_.push_back(module_.nodes_size());
    v1::Variable& variable = *module_.add_nodes()->mutable_variable();
    variable.set_name(absl::StrCat("input", parameters_.size()));
    *variable.mutable_type()->mutable_tensor() = ToProto(TensorType{dtype, shape});
    return parameters_.back();
  }

  int Constant(const Tensor& value) {
    *module_.add_nodes()->mutable_constant() = ToProto(value);
    return module_.nodes_size() - 1;
  }

  int Weight(const Shape& shape) {
    return Constant(GenerateInput({.type = {kFloat32, shape}}, module_.nodes_size()));
  }

  int Call(const std::string& op, const std::vector<int>& arguments,
           const std::map<std::string, std::variant<int, Shape>>& attributes = {}) {
    v1::Node& node = *module_.add_nodes();
    node.set_origin(absl::StrCat("the ", op, " node"));
    v1::OperatorCall& call = *node.mutable_call();
    call.set_op(op);
    call.mutable_arguments()->Assign(arguments.begin(), arguments.end());
    for (const auto& [name, value] : attributes) {
      v1::Attribute& attribute = (*call.mutable_attributes())[name];
      if (const Shape* list = std::get_if<Shape>(&value)) {
        attribute.mutable_integers()->mutable_values()->Assign(list->begin(), list->end());
      } else {
        attribute.set_integer(std::get<int>(value));
      }
    }
    return module_.nodes_size() - 1;
  }

  absl::StatusOr<Model> Load(int result, const std::string& target, bool reference,
                             Device& device) {
    v1::CompileSpec spec;
    spec.mutable_targets()->add_targets(target);
    spec.set_reference(reference);
    v1::Module& module = *spec.mutable_source()->mutable_module() = module_;
    v1::Global& main = *module.add_globals();
    main.set_name("main");
    main.set_function(module.nodes_size());
    v1::Function& function = *module.add_nodes()->mutable_function();
    function.mutable_parameters()->Assign(parameters_.begin(), parameters_.end());
    function.set_body(result);

    TENON_ASSIGN_OR_RETURN(const v1::CompileResult compiled, Compile(spec, {.blobs = blobs_}));
    TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs_.Read(FromProto(compiled.artifact())));
    TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.bytes()));
    return Model::Load(manifest, blobs_, device);
  }

  absl::Status MatchReference(int result) {
    TENON_ASSIGN_OR_RETURN(Model model, Load(result, kAArch64, /*reference=*/false, *qemu_));
    TENON_ASSIGN_OR_RETURN(Model reference,
                           Load(result, "llvm -mcpu=x86-64", /*reference=*/true, *cpu_));
    TENON_ASSIGN_OR_RETURN(const auto inputs, BindInputs(model.signature().inputs, {}, /*seed=*/1));
    TENON_ASSIGN_OR_RETURN(const auto found, model.Run(inputs));
    TENON_ASSIGN_OR_RETURN(const auto expected, reference.Run(inputs));
    const v1::OutputCheck check = Compare(found[0], expected[0], {.rtol = 1e-4});
    if (check.passed() && check.max_abs_expected() > 0) return absl::OkStatus();
    return absl::InternalError(absl::StrCat(check));
  }

  ScratchFolder folder_;
  BlobFolder blobs_ = BlobFolder::Open(folder_.PathOf("blobs")).value();
  std::unique_ptr<Device> cpu_ = CpuDevice::Create();
  std::unique_ptr<Device> qemu_;
  v1::Module module_;
  std::vector<int> parameters_;
};

TEST_F(AArch64Test, MatmulOfOddSizesWithBiasAndRelu) {
  const int product = Call("matmul", {Input({37, 301}), Weight({301, 53})});
  EXPECT_THAT(MatchReference(Call("nn.relu", {Call("add", {product, Weight({53})})})), IsOk());
}

TEST_F(AArch64Test, BatchedMatmulOfTwoInputs) {
  EXPECT_THAT(MatchReference(Call("matmul", {Input({3, 19, 33}), Input({3, 33, 21})})), IsOk());
}

TEST_F(AArch64Test, PaddedConvolutionsWithAResidual) {
  const int stem = Call("nn.conv2d", {Input({1, 3, 35, 29}), Weight({32, 3, 7, 7})},
                        {{"padding", Shape{3, 3, 3, 3}}, {"strides", Shape{2, 2}}});
  const int block = Call("nn.conv2d", {Call("nn.relu", {stem}), Weight({32, 32, 3, 3})},
                         {{"padding", Shape{1, 1, 1, 1}}});
  const int head = Call("nn.conv2d", {Call("add", {block, stem}), Weight({21, 32, 1, 1})});
  EXPECT_THAT(MatchReference(head), IsOk());
}

TEST_F(AArch64Test, WinogradKeepsAnExtremeInputInItsWindows) {
  const Shape image = {1, 67, 14, 17};
  const int y =
      Call("nn.conv2d", {Input(image), Weight({70, 67, 3, 3})}, {{"padding", Shape{1, 1, 1, 1}}});
  std::vector<double> x = GenerateInput({.type = {kFloat32, image}}, 0).ToDoubles();
  x[20] = 1e9;
  x[110] = NAN;
  x[200] = -3.4e38;
  const std::vector<Tensor> inputs = {Tensor::FromDoubles({kFloat32, image}, x)};
  const auto run = [&](const std::string& target, Device& device) {
    return Load(y, target, /*reference=*/false, device).value().Run(inputs).value()[0].ToDoubles();
  };
  const std::vector<double> direct = run("llvm -mcpu=x86-64 -winograd=0", *cpu_);
  for (const char* side : {" -winograd=4", " -winograd=2"}) {
    const std::vector<double> found = run(absl::StrCat(kAArch64, side), *qemu_);
    for (size_t i = 0; i < found.size(); ++i) {
      if (std::isinf(direct[i]) && found[i] == direct[i]) continue;
      ASSERT_THAT(found[i], testing::NanSensitiveDoubleNear(
                                direct[i], 1e-3 + 1e-4 * std::fmax(std::abs(direct[i]), 0)))
          << "element " << i << " with" << side;
    }
  }
}

TEST_F(AArch64Test, BytesOfEitherSignAreExactWithTheDotProductAndWithout) {
  constexpr int64_t kDepth = 1031;
  const auto as_int32 = [&](int bytes) {
    const int cast = Call("cast", {bytes});
    (*module_.mutable_nodes(cast)->mutable_call()->mutable_attributes())["dtype"].set_text("int32");
    return cast;
  };
  // The first row of each side has only its extreme.
  const auto bytes = [](const TensorType& type, int64_t extreme) {
    std::vector<int64_t> values(type.element_count(), extreme);
    for (int64_t i = kDepth; i < std::ssize(values); ++i) values[i] = WrapTo(type.dtype, i * i / 7);
    return Tensor::FromInts(type, values);
  };
  const int right = as_int32(Constant(bytes({kInt8, {21, kDepth}}, -128)));
  const int sums = Call("add", {Call("nn.dense", {as_int32(Input({13, kDepth}, kUInt8)), right}),
                                Call("nn.dense", {as_int32(Input({13, kDepth}, kInt8)), right})});
  const std::vector<Tensor> inputs = {bytes({kUInt8, {13, kDepth}}, 255),
                                      bytes({kInt8, {13, kDepth}}, -128)};
  const auto expected =
      Load(sums, "llvm -mcpu=x86-64", /*reference=*/true, *cpu_).value().Run(inputs).value();
  EXPECT_EQ(Load(sums, kAArch64, /*reference=*/false, *qemu_).value().Run(inputs).value(),
            expected);

  const std::string target = absl::StrCat(kAArch64, " -dot-products=dotprod");
  EXPECT_THAT(Load(sums, target, /*reference=*/false, *qemu_).status().message(),
              HasSubstr("dotprod"));
  StartQemu(/*has_dot_product=*/true);
  EXPECT_EQ(Load(sums, target, /*reference=*/false, *qemu_).value().Run(inputs).value(), expected);
}

TEST_F(AArch64Test, CoarseProductsWithTheDotProductAndWithout) {
  std::vector<int64_t> codes(37 * 96);
  for (int64_t i = 0; i < std::ssize(codes); ++i) codes[i] = i * i / 7 % 16;
  const int weights = Call("dequantize_blocks",
                           {Constant(Tensor::FromInts({kUInt8, {37, 96}}, codes)), Weight({37, 3}),
                            Constant(Tensor::FromInts({kUInt8, {}}, {8}))},
                           {{"axis", -1}, {"block_size", 32}, {"bits", 4}});
  const int y = Call("matmul", {Call("coarsen", {Input({kOpenExtent, 96})}, {{"block_size", 32}}),
                                Call("transpose", {weights})});
  for (const bool has_dot_product : {false, true}) {
    StartQemu(has_dot_product);
    const std::string target =
        absl::StrCat(kAArch64, has_dot_product ? " -dot-products=dotprod" : "");
    Model model = Load(y, target, /*reference=*/false, *qemu_).value();
    Model reference = Load(y, "llvm -mcpu=x86-64", /*reference=*/true, *cpu_).value();
    for (const int64_t rows : {1, 9}) {
      // Each block reaches 127, so `near` is rounded to `whole`, where an instruction gains by it.
      std::vector<double> whole(rows * 96);
      std::vector<double> near(rows * 96);
      for (int64_t i = 0; i < std::ssize(whole); ++i) {
        whole[i] = static_cast<double>(i % 32 == 5 ? 127 : i * i % 200 - 100);
        near[i] = whole[i] + (i % 32 == 5 ? 0 : 0.25);
      }
      const TensorType type{kFloat32, {rows, 96}};
      const v1::OutputCheck check = Compare(
          model.Run({Tensor::FromDoubles(type, near)}).value()[0],
          reference.Run({Tensor::FromDoubles(type, has_dot_product ? whole : near)}).value()[0],
          {.rtol = 1e-5});
      EXPECT_TRUE(check.passed()) << target << ", " << rows << " rows: " << absl::StrCat(check);
    }
  }
}

TEST_F(AArch64Test, OneQueryAgainstManyKeys) {
  const int keys = Call("transpose", {Input({2, 700, 24})}, {{"axes", Shape{0, 2, 1}}});
  const int weights = Call("nn.softmax", {Call("matmul", {Input({2, 1, 24}), keys})});
  EXPECT_THAT(MatchReference(Call("matmul", {weights, Input({2, 700, 24})})), IsOk());
}

TEST_F(AArch64Test, WidensFloat16) {
  const int cast = Call("cast", {Input({1003}, kFloat16)});
  (*module_.mutable_nodes(cast)->mutable_call()->mutable_attributes())["dtype"].set_text("float32");
  EXPECT_THAT(MatchReference(cast), IsOk());
}

TEST_F(AArch64Test, Softmax) {
  const int logits =
      Call("multiply", {Input({5, 77}), Constant(Tensor::FromDoubles({kFloat32, {}}, {6}))});
  EXPECT_THAT(MatchReference(Call("nn.softmax", {logits})), IsOk());
}

TEST_F(AArch64Test, ErfAndTanh) {
  const int x =
      Call("multiply", {Input({1003}), Constant(Tensor::FromDoubles({kFloat32, {}}, {5}))});
  EXPECT_THAT(MatchReference(Call("add", {Call("erf", {x}), Call("tanh", {x})})), IsOk());
}

TEST_F(AArch64Test, Pooling) {
  const int largest =
      Call("nn.max_pool2d", {Input({2, 13, 17, 15})},
           {{"pool_size", Shape{3, 3}}, {"strides", Shape{2, 2}}, {"padding", Shape{1, 1, 1, 1}}});
  const int mean = Call("nn.avg_pool2d", {largest},
                        {{"pool_size", Shape{2, 3}}, {"padding", Shape{1, 1, 0, 1}}});
  EXPECT_THAT(MatchReference(mean), IsOk());
}

TEST_F(AArch64Test, TakeChecksItsIndices) {
  const int rows = Call("take", {Weight({10, 24}), Input({3}, kInt64)}, {{"axis", 0}});
  ASSERT_THAT(MatchReference(rows), IsOk());
  Model model = Load(rows, kAArch64, /*reference=*/false, *qemu_).value();
  EXPECT_THAT(model.Run({Tensor::FromInts({kInt64, {3}}, {0, 10, 1})}).status(),
              IsInputFaultWith("the take node: index 10 is out of range"));
}

TEST_F(AArch64Test, TheNativeProcessorRefusesTheArtifact) {
  const int result = Call("nn.relu", {Input({8})});
  EXPECT_THAT(Load(result, kAArch64, /*reference=*/false, *cpu_).status().message(),
              AllOf(HasSubstr("aarch64"), HasSubstr("x86_64")));
}

}  // namespace
}  // namespace tenon::runner
