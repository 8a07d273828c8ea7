// Whole kernels, in the PTX that Triton made of testdata/triton_programs.py. Triton chose their
// descriptors, their layouts of registers and their synchronisation.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/program_fixture.h"

namespace tenon::runner::ptx {
namespace {

using testing::ContainsRegex;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

struct Matmul {
  const char* entry;
  Element element;
  bool is_k_major;
  // Of a block's tile.
  uint32_t rows;
  uint32_t columns;
  uint32_t step;
  unsigned threads = 128;
};

// The number in a name is the span of B's swizzle.
constexpr Matmul kMatmuls[] = {
    {"k_major_128", Element::kBFloat16, true, 64, 32, 64},
    {"k_major_64", Element::kFloat16, true, 64, 16, 32},
    {"k_major_32", Element::kBFloat16, true, 128, 16, 16, 256},
    {"k_major_tf32", Element::kTf32, true, 64, 16, 32},
    {"k_major_int8", Element::kInt8, true, 64, 16, 64},
    {"mn_major_128", Element::kFloat16, false, 64, 128, 32},
    {"mn_major_64", Element::kBFloat16, false, 64, 32, 32},
    {"mn_major_32", Element::kBFloat16, false, 64, 16, 32},
};

class TritonTest : public ProgramTest {
 protected:
  // No tile divides these.
  static constexpr uint32_t kRows = 136;
  static constexpr uint32_t kColumns = 152;
  static constexpr uint32_t kDepth = 272;

  TritonTest() { Read("triton.ptx"); }

  cuda::Address UploadAs(Element element, const std::vector<float>& values) {
    if (element == Element::kTf32) return Upload(values);
    if (element == Element::kInt8) return Upload(std::vector<int8_t>(values.begin(), values.end()));
    if (element == Element::kBFloat16) return Upload(ToBFloat16(values));
    return Upload(ToFloat16(values));
  }

  // Triton splits a tile into boxes with rows of at most 128 bytes. After a map it takes the
  // extents and the strides, which these programs do not read.
  void AddMatrix(cuda::Address address, Element element, std::array<uint64_t, 2> extents,
                 std::array<uint32_t, 2> tile) {
    const uint32_t bytes = 32 / DepthOf(element);
    parameters_.push_back(&maps_.emplace_back(
        MapMatrix(address, bytes, extents, {std::min(tile[0], 128 / bytes), tile[1]})));
    parameters_.insert(parameters_.end(), 4, &unused_);
  }

  // The last two parameters are for scratch memory.
  std::string Run(const char* entry, Shape shape, const std::vector<void*>& scalars) {
    const std::string head = absl::StrCat("// ", entry, " needs ");
    shape.shared_bytes = std::stoi(ptx_.substr(ptx_.find(head) + head.size(), 8));
    parameters_.insert(parameters_.end(), scalars.begin(), scalars.end());
    parameters_.insert(parameters_.end(), 2, &unused_);
    return LaunchWith(entry, shape, std::exchange(parameters_, {}));
  }

  // "" if it runs and is right.
  std::string Check(const Matmul& matmul) {
    const auto& [entry, element, is_k_major, rows, columns, step, threads] = matmul;
    const std::vector<float> a = Scattered(kRows * kDepth, 1);
    const std::vector<float> b = Scattered(kColumns * kDepth, 2);
    for (const auto& [values, tile] : {std::pair(a, rows), {b, columns}}) {
      const uint64_t lines = values.size() / kDepth;
      if (is_k_major) {
        AddMatrix(UploadAs(element, values), element, {kDepth, lines}, {step, tile});
      } else {
        AddMatrix(UploadAs(element, Transposed(values, kDepth)), element, {lines, kDepth},
                  {tile, step});
      }
    }
    const cuda::Address y = Zeros(kRows * kColumns);
    AddMatrix(y, Element::kTf32, {kColumns, kRows}, {columns, rows});
    uint32_t depth = kDepth;
    std::string reason =
        Run(entry, {{kRows / rows + 1, kColumns / columns + 1, 1}, threads}, {&depth});
    if (!reason.empty()) return reason;
    std::vector<float> sums = Download(y, kRows * kColumns);
    if (IsInteger(element)) std::ranges::copy(Download<int>(y, sums.size()), sums.begin());
    return sums == Product(a, b, kDepth) ? "" : "wrong sums";
  }

 private:
  std::deque<cuda::TensorMap> maps_;
  std::vector<void*> parameters_;
  uint64_t unused_ = 0;
};

TEST_F(TritonTest, MatmulsAreRightInEachLayout) {
  for (const Matmul& matmul : kMatmuls) EXPECT_EQ(Check(matmul), "") << matmul.entry;
}

// Both of its warpgroups that multiply store the same tile.
TEST_F(TritonTest, SomeWarpsFetchAndOthersMultiply) {
  EXPECT_EQ(Check({"specialized", Element::kBFloat16, true, 64, 16, 64, 384}), "");
}

TEST_F(TritonTest, ThreadsFetchSwizzledOperandsThemselves) {
  uint32_t depth = kDepth;
  const std::vector<float> left = Scattered(64 * depth, 1);
  const std::vector<float> right = Scattered(16 * depth, 2);
  cuda::Address a = Upload(ToBFloat16(left));
  cuda::Address b = Upload(ToBFloat16(right));
  cuda::Address y = Zeros(64 * 16);
  ASSERT_EQ(Run("by_pointers", {.threads = 128}, {&a, &b, &y, &depth}), "");
  EXPECT_EQ(Download(y, 64 * 16), Product(left, right, depth));
}

// Q and K are K-major, the weights are in registers, and V is MN-major.
TEST_F(TritonTest, AttentionIsRight) {
  uint32_t length = 192;
  float scale = 1.0F / 64;
  std::vector<std::vector<float>> inputs;
  for (const uint32_t seed : {1, 2, 3}) {
    AddMatrix(Upload(ToBFloat16(inputs.emplace_back(Scattered(length * 64, seed)))),
              Element::kBFloat16, {64, length}, {64, 64});
  }
  const cuda::Address y = Zeros(length * 32);
  AddMatrix(y, Element::kBFloat16, {64, length}, {64, 64});
  ASSERT_EQ(Run("attention", {{3, 1, 1}, 128}, {&length, &scale}), "");

  std::vector<float> weights = Product(inputs[0], inputs[1], 64);
  for (size_t first = 0; first < weights.size(); first += length) {
    float total = 0;
    for (float& weight : std::span(&weights[first], length))
      total += weight = std::exp(scale * weight);
    for (float& weight : std::span(&weights[first], length)) weight /= total;
  }
  std::vector<float> results;
  for (const uint16_t bits : Download<uint16_t>(y, length * 64))
    results.push_back(BFloat16::ToFloat(bits));
  EXPECT_THAT(results,
              Pointwise(FloatNear(0.04F), Product(weights, Transposed(inputs[2], 64), length)));
}

TEST_F(TritonTest, BlocksAddToOneTensorInBulk) {
  const std::vector<float> x = Scattered(3 * 256, 1);
  const cuda::Address y = Zeros(256);
  AddMatrix(Upload(x), Element::kTf32, {32, 24}, {32, 8});
  AddMatrix(y, Element::kTf32, {32, 8}, {32, 8});
  ASSERT_EQ(Run("add_tiles", {{3, 1, 1}, 128}, {}), "");
  EXPECT_EQ(Download(y, 256), Product({1, 1, 1}, Transposed(x, 256), 3));
}

TEST_F(TritonTest, SoftmaxAddsUpItsRowsAtomically) {
  uint32_t width = 200;
  const std::vector<float> values = Scattered(3 * width, 1);
  cuda::Address x = UploadAs(Element::kFloat16, values);
  cuda::Address y = Zeros(values.size() / 2);
  cuda::Address totals = Zeros(width);
  ASSERT_EQ(Run("softmax", {{3, 1, 1}, 128}, {&x, &y, &totals, &width}), "");
  std::vector<float> expected(width);
  for (size_t first = 0; first < values.size(); first += width) {
    float total = 0;
    for (size_t i = 0; i < width; ++i) total += std::exp(values[first + i]);
    for (size_t i = 0; i < width; ++i) expected[i] += std::exp(values[first + i]) / total;
  }
  EXPECT_THAT(Download(totals, width), Pointwise(FloatNear(1e-6F), expected));
}

// The descriptors of k_major_128 have a swizzle of 128 bytes and a stride of 1024.
constexpr uint64_t kDescriptor = 0x4000'0040'0000'0000;

TEST_F(TritonTest, NamesADescriptorWithTheWrongSwizzle) {
  Plant(absl::StrCat(kDescriptor), absl::StrCat(kDescriptor + (uint64_t{1} << 62)));
  EXPECT_THAT(Check(kMatmuls[0]), HasSubstr("copied with a swizzle of 128 bytes"));
}

TEST_F(TritonTest, ADescriptorWithTheWrongStrideIsWrongOrAFault) {
  Plant(absl::StrCat(kDescriptor), absl::StrCat(kDescriptor - 0x20'0000'0000));
  EXPECT_EQ(Check(kMatmuls[0]), "wrong sums");
  Read("triton.ptx");
  Plant(absl::StrCat(kDescriptor), absl::StrCat(kDescriptor + 0x400'0000'0000));
  EXPECT_THAT(Check(kMatmuls[0]), HasSubstr("the wgmma of warpgroup 0"));
}

TEST_F(TritonTest, NamesAMissingProxyFenceBeforeABulkStore) {
  Plant("fence.proxy.async.*", "");
  EXPECT_THAT(Check(kMatmuls[0]), ContainsRegex("bulk copy .* no fence.proxy.async between"));
}

TEST_F(TritonTest, NamesAMissingWaitOnAnMbarrier) {
  Plant("mbarrier.try_wait.*\n.*waitLoop;", "");
  EXPECT_THAT(Check(kMatmuls[0]), ContainsRegex("wgmma .* meets a bulk copy that was not awaited"));
}

TEST_F(TritonTest, NamesAMissingWaitBeforeOperandsAreOverwritten) {
  Plant("wgmma.wait_group.sync.aligned 1;", "");
  EXPECT_THAT(Check(kMatmuls[0]),
              HasSubstr("overwrites an operand of a wgmma that was not awaited"));
}

TEST_F(TritonTest, NamesAMissingWaitBeforeSumsAreRead) {
  Plant("wgmma.wait_group.sync.aligned 0;", "");
  EXPECT_THAT(Check(kMatmuls[0]), HasSubstr("reads a sum of a wgmma that was not awaited"));
}

}  // namespace
}  // namespace tenon::runner::ptx
