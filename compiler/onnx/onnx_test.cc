// The importer's structure and refusals. The end-to-end tests compare each operator's values with
// ONNX Runtime's.

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/testing/testing.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/weights.h"
#include "compiler/syntax/print.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_import {
namespace {

class ImportTest : public testing::Test {
 protected:
  // A graph from x, which is float32[2, 3], to y.
  absl::StatusOr<graph::Imported> Imported(std::string_view nodes,
                                           const graph::GivenInputs& given = {}) const {
    onnx::ModelProto model;
    CHECK(google::protobuf::TextFormat::ParseFromString(
        absl::StrCat("ir_version: 9 opset_import { version: 18 } graph { output { name: 'y' }",
                     "input { name: 'x' type { tensor_type { elem_type: 1 shape {",
                     "dim { dim_value: 2 } dim { dim_value: 3 } } } } }", nodes, "}"),
        &model));
    return Import({.model = blobs_.Write(model.SerializeAsString()).value()}, given, blobs_);
  }

  ScratchFolder folder_;
  BlobFolder blobs_ = BlobFolder::Open(folder_.path()).value();
};

TEST_F(ImportTest, ReadsAnExternalFileOnceForAllItsTensors) {
  const Files files{.external = {{"data", blobs_.Write("abcdefgh").value()}}};
  const RawWeights raw;
  WeightFiles external(files, raw, blobs_);
  for (const int offset : {0, 4}) {
    onnx::TensorProto tensor;
    CHECK(google::protobuf::TextFormat::ParseFromString(
        absl::StrCat(
            "data_type: 6 data_location: EXTERNAL external_data { key: 'location' value: 'data' }",
            "external_data { key: 'offset' value: '", offset, "' }"),
        &tensor));
    EXPECT_THAT(ImportTensor(tensor, external, blobs_), IsOk());
    std::filesystem::remove(blobs_.PathOf(files.external.at("data").digest));
  }
}

TEST_F(ImportTest, FoldsArithmeticOnShapes) {
  const auto model = Imported(R"(
      node { op_type: 'Shape' input: 'x' output: 'shape' }
      node { op_type: 'ReduceProd' input: 'shape' output: 'count' }
      node { op_type: 'Identity' input: 'x' output: 'alias' }
      node { op_type: 'Reshape' input: ['alias', 'count'] output: 'y' })");
  EXPECT_EQ(ToText(model.value().module.main()),
            R"(fn (%x: Tensor[(2, 3), float32], output_names=["y"]) {
  reshape(%x, newshape=[6])
})");
}

TEST_F(ImportTest, BindsTheValuesOfAnInputThatDecidesAShape) {
  constexpr std::string_view kNodes = R"(
      input { name: 'shape' type { tensor_type { elem_type: 7 shape { dim { dim_value: 1 } } } } }
      node { op_type: 'Reshape' input: ['x', 'shape'] output: 'y' })";
  EXPECT_THAT(Imported(kNodes).value().bound_values, testing::IsEmpty());
  const Tensor six = Tensor::FromInts({kInt64, {1}}, {6});
  EXPECT_EQ(Imported(kNodes, {{{"shape", kInt64, {1}, six}}}).value().bound_values.at("shape"),
            six);
}

TEST_F(ImportTest, ResizesByExtremeFactors) {
  const auto resized = [&](std::string_view crop, std::string_view scales, std::string_view mode) {
    const auto model = Imported(absl::StrCat(
        "initializer { name: 'crop' data_type: 11 dims: 4 double_data: ", crop, " }",
        "initializer { name: 'scales' data_type: 1 dims: 2 float_data: ", scales, " }",
        "node { op_type: 'Resize' input: ['x', 'crop', 'scales'] output: 'y'",
        "attribute { name: 'mode' type: STRING s: 'linear' }",
        "attribute { name: 'antialias' type: INT i: 1 }",
        "attribute { name: 'coordinate_transformation_mode' type: STRING s: '", mode, "' } }"));
    return model.value().module.main()->body()->shape();
  };
  EXPECT_EQ(resized("[0, 0, 1, 1]", "[1, 1e-38]", "half_pixel"), (Shape{2, 0}));
  EXPECT_EQ(resized("[0, 0, 1, 1]", "[0, 1]", "half_pixel"), (Shape{0, 3}));
  EXPECT_EQ(resized("[0, 1e308, 1, -1e308]", "[1, 2]", "tf_crop_and_resize"), (Shape{2, 6}));
}

TEST_F(ImportTest, ListsEveryUnsupportedOperator) {
  EXPECT_THAT(Imported(R"(node { op_type: 'Dot' name: 'first' } node { op_type: 'Dot' }
                          node { op_type: 'Abs' domain: 'other' output: 'y' })"),
              IsInputFaultWith("Dot: 2 nodes, such as \"first\"\n  other.Abs: 1 node"));
}

TEST_F(ImportTest, NamesTheNodeAtFault) {
  const auto softmax = [&](std::string_view rest) {
    return Imported(absl::StrCat("node { op_type: 'Softmax' name: 'n' output: 'y' ", rest, "}"));
  };
  EXPECT_THAT(softmax(""), IsInputFaultWith("Softmax node \"n\": it has too few inputs"));
  EXPECT_THAT(softmax("input: 'z'"), IsInputFaultWith("\"n\": \"z\" is used, and no input"));
  EXPECT_THAT(softmax("input: 'x' output: 'z'"), IsInputFaultWith("\"n\": its output 1"));
  EXPECT_THAT(softmax("input: 'x' attribute { name: 'axis' type: FLOAT }"),
              IsInputFaultWith("\"n\": its attribute \"axis\""));
  EXPECT_THAT(softmax("input: 'x' attribute { name: 'axis' type: INT i: 2 }"),
              IsInputFaultWith("\"n\": there is no axis 2"));
}

TEST_F(ImportTest, EscapesANodeNameThatIsNotTextAndRefusesSuchAPort) {
  const auto origin = [&](std::string_view name) {
    const auto model =
        Imported(absl::StrCat("node { op_type: 'Abs' input: 'x' output: 'y' name: '", name, "' }"));
    return model.value().module.main()->body()->origin.name;
  };
  EXPECT_EQ(origin("größe"), "größe");
  EXPECT_EQ(origin("\\377"), "\\xff");
  EXPECT_THAT(Imported(R"(output { name: '\377' })"), IsInputFaultWith("\"\\xff\" is not UTF-8"));
}

}  // namespace
}  // namespace tenon::onnx_import
