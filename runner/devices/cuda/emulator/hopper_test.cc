// The instructions of sm_90, on the PTX that nvcc made of testdata/hopper.cu.

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cuda/emulator/program_fixture.h"

namespace tenon::runner::ptx {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class HopperTest : public ProgramTest {
 protected:
  HopperTest() { Read("hopper.ptx"); }

  // The last rows of A, and the last of its depth, are out of bounds.
  std::string RunPipeline(unsigned blocks = 4) {
    constexpr int kRows = 250;
    constexpr int kDepth = 4 * 64 + 24;
    const std::vector<float> a = Scattered(kRows * kDepth, 1);
    const std::vector<float> b = Scattered(16 * kDepth, 2);
    expected_ = Product(a, b, kDepth);
    expected_.resize(256 * 16);
    y_ = Zeros(expected_.size());
    return Launch("pipeline", {{blocks, 1, 1}, 160, 2 * 80 * 128, /*overlaps=*/true},
                  MapMatrix(Upload(ToBFloat16(a)), 2, {kDepth, kRows}, {64, 64}),
                  MapMatrix(Upload(ToBFloat16(b)), 2, {kDepth, 16}, {64, 8}), y_, 5);
  }

  std::string RunStagedProduct() {
    std::vector<float> a = Scattered(64 * 16, 1);
    const std::vector<float> b = Scattered(16 * 16, 2);
    expected_ = Product(a, b, 16);
    a.insert(a.end(), b.begin(), b.end());
    y_ = Zeros(expected_.size());
    return Launch("staged_product", {.threads = 128}, Upload(ToBFloat16(a)), y_);
  }

  std::string RunExchange() {
    std::vector<float> x(3 * 32 * 4);
    std::iota(x.begin(), x.end(), 0);
    for (int i = 0; i < 96; ++i) {
      const int rank = i / 32;
      expected_.push_back(x[(i + 32) % 96 * 4 + 3] + (rank + 2) % 3 * 1000);
    }
    y_ = Zeros(96);
    return Launch("exchange", {{1, 1, 3}}, Upload(x), Zeros(96), y_);
  }

  std::string RunHandOver() {
    const std::vector<float> x = Scattered(128, 1);
    for (int i = 0; i < 128; ++i) expected_.push_back(x[i ^ 31]);
    y_ = Zeros(128);
    return Launch("hand_over", {.threads = 64}, Upload(x), y_);
  }

  std::string RunDoubleInBulk() {
    const std::vector<float> x = Scattered(128, 1);
    for (const float value : x) expected_.push_back(2 * value);
    y_ = Zeros(128);
    return Launch("double_in_bulk", {}, Upload(x), y_);
  }

  bool IsRight() { return Download(y_, expected_.size()) == expected_; }

  cuda::Address y_ = 0;
  std::vector<float> expected_;
};

TEST_F(HopperTest, AProducerFeedsTheConsumersOfTwoBlocks) {
  ASSERT_EQ(RunPipeline(), "");
  EXPECT_TRUE(IsRight());
}

TEST_F(HopperTest, RefusesAGridThatIsNotOfWholeClusters) {
  EXPECT_THAT(RunPipeline(3), HasSubstr("3x1x1 blocks cannot be in clusters of 2x1x1"));
}

TEST_F(HopperTest, NamesAMissingWaitOnAnMbarrier) {
  Plant(R"(mbarrier.try_wait.*\n@!done bra again;(?=\n\}\nwgmma))", "");
  EXPECT_THAT(RunPipeline(), HasSubstr("the wgmma of warpgroup 0 in shared memory"));
}

TEST_F(HopperTest, NamesAStageThatIsRefilledWhileAWgmmaReadsIt) {
  Plant("wait_group.sync.aligned 1", "wait_group.sync.aligned 2");
  EXPECT_THAT(RunPipeline(), HasSubstr("overwrites an operand of a wgmma that was not awaited"));
}

TEST_F(HopperTest, NamesSumsThatAreReadTooSoon) {
  Plant("wait_group.sync.aligned 0", "wait_group.sync.aligned 1");
  EXPECT_THAT(RunPipeline(), HasSubstr("reads a sum of a wgmma that was not awaited"));
}

TEST_F(HopperTest, NamesTheBytesThatADeadlockWaitsFor) {
  Plant(R"(mbarrier.arrive.expect_tx(.*), %r\d+;)", "mbarrier.arrive.expect_tx$1, 10256;");
  EXPECT_THAT(RunPipeline(),
              AllOf(HasSubstr("a deadlock"), HasSubstr("lacks 0 of its 1 arrivals and 16 bytes")));
}

TEST_F(HopperTest, NamesAnMbarrierThatIsUsedBeforeItsInitialisationIsFenced) {
  Plant("fence.mbarrier_init.*", "");
  EXPECT_THAT(RunPipeline(), HasSubstr("mbarrier in shared memory races with a write by thread 0"));
}

TEST_F(HopperTest, NamesAnAccessThatMayOverlapTheLaunchAhead) {
  Plant("griddepcontrol.wait;", "");
  EXPECT_THAT(RunPipeline(), HasSubstr("comes before any griddepcontrol.wait"));
}

TEST_F(HopperTest, ThreadsMayLayOutOperandsWithNoSwizzle) {
  ASSERT_EQ(RunStagedProduct(), "");
  EXPECT_TRUE(IsRight());
}

TEST_F(HopperTest, NamesAMissingProxyFence) {
  Plant("fence.proxy.async.*", "");
  EXPECT_THAT(RunStagedProduct(), HasSubstr("with no fence.proxy.async between"));
}

TEST_F(HopperTest, NamesAMissingWgmmaFence) {
  Plant("wgmma.fence.*", "");
  EXPECT_THAT(RunStagedProduct(), HasSubstr("no wgmma.fence"));
}

// A filter of 3 by 3, with a stride of 2 and padding of 1 above and below, has 4 by 3 places in
// each image of 7 by 8.
TEST_F(HopperTest, Im2colGivesTheInputsOfAConvolution) {
  std::vector<uint16_t> images(3 * 7 * 8 * 8);
  std::iota(images.begin(), images.end(), 1);
  const uint64_t extents[] = {8, 8, 7, 3};
  const uint64_t strides[] = {16, 8 * 16, 7 * 8 * 16};
  const int lower[] = {0, -1};
  const int upper[] = {-2, -1};
  const uint32_t steps[] = {1, 2, 2, 1};
  cuda::TensorMap map;
  ASSERT_EQ(gpu_.tensor_map_encode_im2col(&map, cuda::kUInt16Elements, 4,
                                          reinterpret_cast<void*>(Upload(images)), extents, strides,
                                          lower, upper, 8, 32, steps, 0, 0, 0, 0),
            cuda::kSuccess);
  const cuda::Address y = Zeros(32 * 4);
  for (int tap = 0; tap < 9; ++tap) {
    std::vector<uint16_t> expected;
    for (int place = 7; place < 7 + 32; ++place) {
      const int n = place / 12;
      const int h = place / 3 % 4 * 2 - 1 + tap / 3;
      const int w = place % 3 * 2 + tap % 3;
      for (int c = 0; c < 8; ++c)
        expected.push_back(n < 3 && h >= 0 && h < 7 ? images[((n * 7 + h) * 8 + w) * 8 + c] : 0);
    }
    ASSERT_EQ(Launch("gather_pixels", {}, map, 2, 3, 0, tap % 3, tap / 3, y), "");
    EXPECT_EQ(Download<uint16_t>(y, 256), expected) << tap;
  }
  EXPECT_THAT(Launch("gather_pixels", {}, map, 6, 3, 0, 0, 0, y),
              HasSubstr("outside its tensor map's corners"));
}

TEST_F(HopperTest, RefusesTheTensorMapsThatTheDriverDoes) {
  struct Tiled {
    cuda::Address address = 0xffff'9000'0000'0000;
    uint64_t stride = 256;
    std::array<uint32_t, 2> box = {64, 8};
    std::array<uint32_t, 2> steps = {1, 1};
  };
  const uint64_t extents[] = {100, 3, 3, 1};
  cuda::TensorMap map;
  const auto tiled = [&](const Tiled& given) {
    return Reason(gpu_.tensor_map_encode_tiled(
        &map, cuda::kUInt16Elements, 2, reinterpret_cast<void*>(given.address), extents,
        &given.stride, given.box.data(), given.steps.data(), 0, cuda::kSwizzle128Bytes, 0, 0));
  };
  EXPECT_EQ(tiled({}), "");
  EXPECT_THAT(tiled({.address = 8}), HasSubstr("address must be a multiple of 16"));
  EXPECT_THAT(tiled({.stride = 200}), HasSubstr("stride must be a multiple of 16"));
  EXPECT_THAT(tiled({.box = {64, 257}}), HasSubstr("box extent must be from 1 to 256"));
  EXPECT_THAT(tiled({.box = {60, 8}}), HasSubstr("row must be a multiple of 16"));
  EXPECT_THAT(tiled({.box = {128, 8}}), HasSubstr("swizzled row"));
  EXPECT_THAT(tiled({.steps = {1, 9}}), HasSubstr("element stride must be from 1 to 8"));

  const auto im2col = [&](std::array<int, 2> lower, uint32_t pixels) {
    const uint64_t strides[] = {256, 1024, 4096};
    const int upper[] = {0, 0};
    const uint32_t steps[] = {1, 1, 1, 1};
    return Reason(gpu_.tensor_map_encode_im2col(&map, cuda::kUInt16Elements, 4, nullptr, extents,
                                                strides, lower.data(), upper, 64, pixels, steps, 0,
                                                0, 0, 0));
  };
  EXPECT_EQ(im2col({-128, 2}, 1024), "");
  EXPECT_THAT(im2col({-129, 0}, 64), HasSubstr("lower corner must be from -128 to 127"));
  EXPECT_THAT(im2col({0, 3}, 64), HasSubstr("no pixel between them"));
  EXPECT_THAT(im2col({0, 0}, 1025), HasSubstr("pixels must be from 1 to 1024"));
}

TEST_F(HopperTest, BytesComeAndGoInBulk) {
  ASSERT_EQ(RunDoubleInBulk(), "");
  EXPECT_TRUE(IsRight());
}

TEST_F(HopperTest, NamesABulkLoadThatIsNotAwaited) {
  Plant(R"(mbarrier.try_wait.*\n@!done bra again;)", "");
  EXPECT_THAT(RunDoubleInBulk(), HasSubstr("meets a bulk copy that was not awaited"));
}

TEST_F(HopperTest, NamesABulkStoreThatOutlivesItsBlock) {
  Plant("cp.async.bulk.wait_group.*", "");
  EXPECT_THAT(RunDoubleInBulk(), HasSubstr("a bulk copy may still use its shared memory"));
}

TEST_F(HopperTest, TheBlocksOfAClusterShareTheirMemories) {
  ASSERT_EQ(RunExchange(), "");
  EXPECT_TRUE(IsRight());
}

TEST_F(HopperTest, NamesABlockThatExitsWhileAnotherReadsIt) {
  Plant(R"(barrier.cluster.arrive.relaxed;\s*barrier.cluster.wait;(?=\s*ret))", "");
  EXPECT_THAT(RunExchange(), HasSubstr("the block exits while another block"));
}

TEST_F(HopperTest, ARelaxedArrivalOrdersNoAccesses) {
  Plant("barrier.cluster.arrive;", "barrier.cluster.arrive.relaxed;");
  EXPECT_THAT(RunExchange(), HasSubstr("of the block of rank"));
}

TEST_F(HopperTest, NamedBarriersHandABufferOver) {
  ASSERT_EQ(RunHandOver(), "");
  EXPECT_TRUE(IsRight());
}

TEST_F(HopperTest, NamesABufferThatIsNotHandedBack) {
  Plant(R"(bar.(sync|arrive) 2, 64;)", "");
  EXPECT_THAT(RunHandOver(), HasSubstr("a barrier is missing"));
}

}  // namespace
}  // namespace tenon::runner::ptx
