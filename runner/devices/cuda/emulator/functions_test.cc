// Calls, variables and places in the source, on the PTX that nvcc made of testdata/functions.cu.

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cuda/emulator/program_fixture.h"

namespace tenon::runner::ptx {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class FunctionsTest : public ProgramTest {
 protected:
  FunctionsTest() { Read("functions.ptx"); }
};

TEST_F(FunctionsTest, CallsNestAndPassStructures) {
  const cuda::Address y = Zeros(3);
  ASSERT_EQ(Launch("calls", {.threads = 3}, Upload<float>({1, 2, 3, 4}), y), "");
  EXPECT_THAT(Download(y, 3), ElementsAre(206, 206, 228));
}

TEST_F(FunctionsTest, AVariableMayStartAsTheAddressOfAnother) {
  const cuda::Address y = Zeros(1);
  const cuda::Region only{y, 4};
  gpu_.bound_next_launch(&only, 1);
  ASSERT_EQ(Launch("count_launches", {.threads = 1}, y), "");
  EXPECT_THAT(Download<int>(y, 1), ElementsAre(11));
}

// The load itself is in a header of CUDA's.
TEST_F(FunctionsTest, AFaultStartsWithItsPlaceInTheProgramsOwnFile) {
  EXPECT_THAT(Launch("calls", {.threads = 3}, Zeros(3), Zeros(3)),
              AllOf(StartsWith("functions.cu:18: line "), HasSubstr("is out of bounds")));
}

TEST_F(FunctionsTest, NamesAnAssertionThatFails) {
  ASSERT_EQ(Launch("asserts", {}, 32), "");
  EXPECT_THAT(Launch("asserts", {}, 7),
              AllOf(StartsWith("functions.cu:34: "), HasSubstr("an assertion fails in thread 7")));
}

TEST_F(FunctionsTest, RefusesRecursion) {
  Plant(R"(\n_Z5WeighPKfi,)", "\n_Z3Add4PairPKfi,");
  EXPECT_THAT(Launch("asserts", {}, 32), HasSubstr("cannot inline this one of _Z3Add"));
}

}  // namespace
}  // namespace tenon::runner::ptx
