#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/testing/testing.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/inputs.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tenon::graph {
namespace {

TEST(ImportConstant, HidesFloatTensorsFromPassesButNotScalarsOrShapes) {
  const ScratchFolder folder;
  const BlobFolder blobs = BlobFolder::Open(folder.path()).value();
  const auto is_literal = [&](const Tensor& value) {
    return ImportConstant(value.type(), value.bytes(), blobs).value()->As<Literal>() != nullptr;
  };
  EXPECT_TRUE(is_literal(Tensor({kFloat32, {}})));
  EXPECT_TRUE(is_literal(Tensor({kInt64, {4}})));
  EXPECT_FALSE(is_literal(Tensor({kFloat32, {2}})));
  EXPECT_FALSE(is_literal(Tensor({kInt64, {kMaxLiteralElements + 1}})));
}

// "name: type" for each input that is bound.
absl::StatusOr<std::vector<std::string>> Bind(const GivenInputs& given) {
  const std::vector<DeclaredInput> declared = {
      {"w", kFloat32, Shape{2}, {}, true},
      {"a", kFloat32, Shape{kOpenExtent, 3}, {"batch", ""}},
      {"b", kInt64, Shape{kOpenExtent}, {"batch"}},
  };
  TENON_ASSIGN_OR_RETURN(const std::vector<BoundInput> bound, BindInputs(declared, given));
  std::vector<std::string> texts;
  for (const BoundInput& input : bound) texts.push_back(absl::StrCat(input.name, ": ", input.type));
  return texts;
}

TEST(BindInputs, SpreadsADimensionFromWhereverItIsGiven) {
  const auto is_bound = testing::ElementsAre("a: float32[5, 3]", "b: int64[5]");
  EXPECT_THAT(Bind({.dimensions = {{"batch", 5}}}).value(), is_bound);
  EXPECT_THAT(Bind({{{"b", kInt64, {5}}}}).value(), is_bound);
  EXPECT_THAT(Bind({{{"", kFloat32, {5, 3}}, {"a", std::nullopt, {5, 3}}}}).value(), is_bound);
}

TEST(BindInputs, OverridesADefaultOnlyByName) {
  EXPECT_THAT(Bind({{{"w", kFloat32, {2}}, {"", kFloat32, {1, 3}}}}).value(),
              testing::ElementsAre("w: float32[2]", "a: float32[1, 3]", "b: int64[1]"));
}

TEST(BindInputs, LeavesOpenWhatNothingBinds) {
  const auto is_open = testing::ElementsAre("a: float32[?, 3]", "b: int64[?]");
  EXPECT_THAT(Bind({}).value(), is_open);
  EXPECT_THAT(Bind({.ranges = {{"batch", {1, 8}}}}).value(), is_open);
  EXPECT_THAT(Bind({.inputs = {{"b", kInt64, {9}}}, .ranges = {{"batch", {1, 8}}}}),
              IsInputFaultWith("batch=9, which is outside 1..8"));
  EXPECT_THAT(Bind({.dimensions = {{"batch", 2}}, .ranges = {{"batch", {1, 8}}}}),
              IsInputFaultWith("both a size and a range"));
}

TEST(BindInputs, GivesBothSidesAndTheFix) {
  EXPECT_THAT(Bind({{{"c", kInt64, {5}}}}), IsInputFaultWith("its inputs are \"a\", \"b\""));
  EXPECT_THAT(Bind({{{"a", kFloat64, {1, 3}}}}), IsInputFaultWith("convert it to float32"));
  EXPECT_THAT(Bind({{{"a", kFloat32, {1, 4}}}}),
              IsInputFaultWith("must be float32[batch, 3], but is given as float32[1, 4]"));
  EXPECT_THAT(Bind({{{"a", kFloat32, {1, 3}}, {"b", kInt64, {2}}}, {{"batch", 7}}}),
              IsInputFaultWith("batch is stated as 7, but the inputs make it 1 and 2"));
  EXPECT_THAT(Bind({{{}, {}, {}}}), IsInputFaultWith("too many inputs"));
  EXPECT_THAT(Bind({.dimensions = {{"n", 1}}}), IsInputFaultWith("it has batch"));
  EXPECT_THAT(Bind({.dimensions = {{"batch", -2}}}), IsInputFaultWith("negative"));
  EXPECT_THAT(Bind({.dimensions = {{"batch", INT64_MAX}}}), IsInputFaultWith("too large"));
}

}  // namespace
}  // namespace tenon::graph
