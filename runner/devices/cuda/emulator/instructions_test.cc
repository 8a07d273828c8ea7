// The ordinary instructions, and races in global memory, on the PTX that nvcc made of
// testdata/instructions.cu.

#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cuda/emulator/program_fixture.h"

namespace tenon::runner::ptx {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

class InstructionsTest : public ProgramTest {
 protected:
  InstructionsTest() { Read("instructions.ptx"); }

  // With a thread for each input, which has `count` results.
  template <typename T>
  std::vector<T> Map(const char* entry, const std::vector<T>& inputs, size_t count) {
    const cuda::Address y = Upload(std::vector<T>(inputs.size() * count));
    EXPECT_EQ(Launch(entry, {.threads = static_cast<unsigned>(inputs.size())}, Upload(inputs), y),
              "");
    return Download<T>(y, inputs.size() * count);
  }
};

TEST_F(InstructionsTest, FunctionsAreNearThoseOfTheHost) {
  for (const float a : {0.25F, 0.5F, 2.0F}) {
    EXPECT_THAT(Map<float>("approximations", {a}, 8),
                Pointwise(FloatNear(2e-6F), {std::exp(a), std::log2(a), std::sin(a), std::cos(a),
                                             std::tanh(a), 1 / std::sqrt(a), 3 / a, 1 / a}));
    EXPECT_THAT(
        Map<float>("library_functions", {a}, 4),
        Pointwise(FloatNear(2e-6F), {std::exp(a), std::log1p(a), std::erf(a), std::sin(a * 1e6F)}));
  }
}

TEST_F(InstructionsTest, RoundsInEachDirection) {
  EXPECT_THAT(Map<float>("roundings", {2.5}, 8),
              ElementsAre(2.5, std::nextafter(2.5F, 3.0F), std::nextafter(2.5F, 0.0F), 1, 2, 2, 3,
                          0x1000002));
  EXPECT_THAT(Map<float>("roundings", {-0.75}, 8),
              ElementsAre(-0.75, std::nextafter(-0.75F, 0.0F), -0.75, 0, -1, -1, 0, 0x1000002));
}

TEST_F(InstructionsTest, FollowsModifiers) {
  EXPECT_THAT(Map<float>("modifiers", {-8, -1.5, 8}, 5), ElementsAre(0, -2, 0, 0, 0,    //
                                                                     0, -1.5, 1, 0, 1,  //
                                                                     0, 2, 0, 1, 3));
}

TEST_F(InstructionsTest, ComputesOnHalvesAndTheirPairs) {
  EXPECT_THAT(Map<float>("halves", {0.25, -3.5}, 8),
              ElementsAre(-0.1875, 0.75, 0.25, 0.5, 0.25, 0, 0, 0,  //
                          15.75, 42, 12.25, 49, -4.5, 1, -3, 1));
}

TEST_F(InstructionsTest, CountsAndPicksBits) {
  EXPECT_THAT(Map<uint32_t>("bits", {0x00fe0306}, 9),
              ElementsAre(11, 8, 2, 0x60c07f00, 6 * 3 + 3 * 2 + 2 + 5, 0x00fe0306, 0x00fe0306 - 99,
                          (0x00fe0306 & 0x12345678) | (~0x00fe0306 & 0xff00ff00), 5));
}

TEST_F(InstructionsTest, CarriesAndBorrows) {
  const cuda::Address y = Zeros(8);
  ASSERT_EQ(Launch("wide_integers", {.threads = 1}, Upload<uint64_t>({5, 10, UINT64_MAX, 3}), y),
            "");
  EXPECT_THAT(Download<uint64_t>(y, 4), ElementsAre(4, 14, 6, 6));
}

TEST_F(InstructionsTest, LanesVote) {
  std::vector<uint32_t> lanes(32);
  std::iota(lanes.begin(), lanes.end(), 0);
  const std::vector<uint32_t> results = Map("votes", lanes, 9);
  EXPECT_THAT(std::span(results).first(9), ElementsAre(0x49249249, 1, 0, 0xff, 120, -5, 7, 1, 0));
  EXPECT_THAT(std::span(results).last(9),
              ElementsAre(0x49249249, 0, 1, 0xff000000, 376, -5, 7, 1, 0));
}

TEST_F(InstructionsTest, AtomicsDoNotRace) {
  const cuda::Address y = Zeros(9);
  const cuda::Address sums = Zeros(4);
  const cuda::Address pair = Zeros(1);
  ASSERT_EQ(Launch("atomics", {{2, 1, 1}, 64}, y, sums, pair), "");
  EXPECT_THAT(Download<int>(y, 9), ElementsAre(128 * 64, 127, -122, 255, 8, 2, 2, 254, 64 * 127));
  EXPECT_THAT(Download(sums, 4), ElementsAre(128, 256, 384, 512));
  EXPECT_THAT(Download<uint16_t>(pair, 2), ElementsAre(0x5800, 0x5c00));
}

TEST_F(InstructionsTest, MatricesAreStoredLoadedAndTransposed) {
  std::vector<uint32_t> pairs;
  std::vector<uint32_t> expected;
  for (uint32_t lane = 0; lane < 32; ++lane) {
    pairs.push_back(2 * lane | (2 * lane + 1) << 16);
    const uint32_t first = lane % 4 * 16 + lane / 4;
    expected.insert(expected.end(), 3, first | (first + 8) << 16);
  }
  EXPECT_EQ(Map("matrices", pairs, 3), expected);
}

TEST_F(InstructionsTest, FragmentsMultiplyInEachLayout) {
  const std::vector<float> both = Scattered(512, 1);
  std::vector<float> expected = Scattered(256, 2);
  const cuda::Address y = Upload(expected);
  ASSERT_EQ(
      Launch("fragments", {}, Upload(ToBFloat16(both)), Upload(ToFloat16(Transposed(both, 16))), y),
      "");
  const std::vector<float> product =
      Product({both.begin(), both.begin() + 256}, {both.begin() + 256, both.end()}, 16);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += 2 * product[i];
  EXPECT_EQ(Download(y, 256), expected);
}

TEST_F(InstructionsTest, NamesARaceBetweenThreadsInGlobalMemory) {
  const cuda::Address y = Zeros(128);
  ASSERT_EQ(Launch("add_neighbour", {.threads = 64}, y, 64), "");
  EXPECT_THAT(Launch("add_neighbour", {.threads = 64}, y, 32),
              HasSubstr("thread 32's store of 4 bytes in global memory, at offset 128 of an "
                        "allocation of 512 bytes, races with a read by warp 0"));
}

TEST_F(InstructionsTest, NamesARaceBetweenBlocksToTheByte) {
  const cuda::Address y = Zeros(16);
  ASSERT_EQ(Launch("write_bytes", {{2, 1, 1}, 7}, y, 7), "");
  EXPECT_THAT(
      Launch("write_bytes", {{2, 1, 1}, 7}, y, 6),
      HasSubstr("offset 6 of an allocation of 64 bytes, races with a write by another block"));
}

TEST_F(InstructionsTest, BlocksMayRaceToWriteTheSameValue) {
  Plant(R"((st.global.u8 \[%rd\d+\]), %r\w+)", "$1, 9");
  EXPECT_EQ(Launch("write_bytes", {{2, 1, 1}, 7}, Zeros(16), 0), "");
}

TEST_F(InstructionsTest, NamesAnOverrunOfATensorWithinAnAllocation) {
  const cuda::Address arena = Zeros(64);
  const cuda::Region tensors[] = {{arena, 8}, {arena + 128, 20}};
  const auto write = [&](unsigned bytes) {
    return Launch("write_bytes", {.threads = bytes}, arena + 128, 0);
  };
  gpu_.bound_next_launch(tensors, 2);
  ASSERT_EQ(write(20), "");
  ASSERT_EQ(write(21), "");
  gpu_.bound_next_launch(tensors, 2);
  EXPECT_THAT(write(21), HasSubstr("is out of bounds, at offset 20 of a tensor of 20 bytes"));
}

TEST_F(InstructionsTest, FencesAroundAnAtomicOrderBlocks) {
  const cuda::Address total = Zeros(1);
  ASSERT_EQ(Launch("last_block_sums", {{4, 1, 1}, 1}, Zeros(4), Zeros(1), total), "");
  EXPECT_THAT(Download(total, 1), ElementsAre(10));
  Plant("membar.gl;", "");
  EXPECT_THAT(Launch("last_block_sums", {{4, 1, 1}, 1}, Zeros(4), Zeros(1), total),
              HasSubstr("races with a write by another block"));
}

TEST_F(InstructionsTest, ASpinEndsWhenAnotherWarpReleasesItsFlag) {
  const cuda::Address y = Zeros(1);
  ASSERT_EQ(Launch("spin", {.threads = 64}, y, Zeros(1)), "");
  EXPECT_THAT(Download<int>(y, 1), ElementsAre(42));
  EXPECT_THAT(Launch("spin", {.threads = 32}, y, Zeros(1)),
              HasSubstr("polls memory that nothing changes"));
}

}  // namespace
}  // namespace tenon::runner::ptx
