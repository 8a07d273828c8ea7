#include "runner/devices/cuda/emulator/warpgroups.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "base/status.h"
#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/places.h"
#include "runner/devices/cuda/emulator/tensor_maps.h"

namespace tenon::runner::ptx {
namespace {

constexpr int kWarpRows = 16;
constexpr int kMaxColumns = 256;
constexpr int kMaxDepth = 16;
constexpr int kChunkBytes = 16;

// An operand as floats, by depth and then by row of A or column of B. With fewer than kMaxDepth
// steps, the rest are zeros.
template <int kWidth>
using Tile = std::array<std::array<float, kWidth>, kMaxDepth>;

int BytesOf(Element element) { return element == Element::kTf32 ? 4 : 2; }

// The elements of 16 bytes. TF32 has four.
std::array<float, 8> Convert(Element element, const void* chunk) {
  std::array<uint16_t, 8> bits;
  std::memcpy(bits.data(), chunk, kChunkBytes);
  std::array<float, 8> values{};
  switch (element) {
    case Element::kFloat16:
      for (int i = 0; i < 8; ++i) values[i] = Float16::ToFloat(bits[i]);
      break;
    case Element::kBFloat16:
      for (int i = 0; i < 8; ++i) values[i] = std::bit_cast<float>(uint32_t{bits[i]} << 16);
      break;
    case Element::kTf32:
      for (int i = 0; i < 4; ++i)
        values[i] = std::bit_cast<float>(uint32_t{bits[2 * i + 1]} << 16 | (bits[2 * i] & 0xe000));
      break;
  }
  return values;
}

// See "Matrix Descriptor Format" and "Canonical Layouts" in the PTX manual. A line is a row of A or
// a column of B.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3fff) << 4),
        leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4),
        base_offset(bits >> 49 & 7),
        swizzle(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)) {}

  // K-major: the address of one half of a line's depth.
  uint32_t AlongDepth(int line, int half) const {
    if (swizzle == 0) return start + line / 8 * stride + line % 8 * kChunkBytes + half * leading;
    return Swizzle(start + line / 8 * stride + line % 8 * swizzle + half * kChunkBytes, swizzle);
  }

  // MN-major: that of eight lines, from a multiple of eight, at one depth.
  uint32_t AcrossLines(int line, int k) const {
    if (swizzle == 0) return start + line / 8 * stride + k % 8 * kChunkBytes + k / 8 * leading;
    const uint32_t byte = 2 * line;
    return Swizzle(
        start + byte / swizzle * leading + byte % swizzle + k % 8 * swizzle + k / 8 * stride,
        swizzle);
  }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  uint32_t base_offset;
  uint32_t swizzle;
};

// An operand in shared memory, and the lines of it to read.
struct Lines {
  uint64_t descriptor;
  Element element;
  bool is_transposed;
  int first;
  int count;
};

template <int kWidth>
absl::Status ReadShared(const Lines& lines, Access access, const Issue& issue, Tile<kWidth>& tile) {
  const Descriptor descriptor(lines.descriptor);
  if (descriptor.base_offset != 0)
    return Fault("has a descriptor with a base offset, which the emulator does not know");
  access.swizzle = descriptor.swizzle;
  const auto locate = [&](uint32_t offset) {
    return Locate({Space::kShared, offset | issue.block.rank << kRankShift}, kChunkBytes, access,
                  issue);
  };
  const int packed = kChunkBytes / BytesOf(lines.element);
  for (int line = 0; line < lines.count; line += lines.is_transposed ? 8 : 1) {
    for (int part = 0; part < (lines.is_transposed ? kMaxDepth : 2); ++part) {
      TENON_ASSIGN_OR_RETURN(
          const char* const chunk,
          locate(lines.is_transposed ? descriptor.AcrossLines(lines.first + line, part)
                                     : descriptor.AlongDepth(lines.first + line, part)));
      const std::array<float, 8> values = Convert(lines.element, chunk);
      if (lines.is_transposed) {
        std::ranges::copy(values, &tile[part][line]);
      } else {
        for (int i = 0; i < packed; ++i) tile[part * packed + i][line] = values[i];
      }
    }
  }
  return absl::OkStatus();
}

// A warp's rows of A, which its lanes hold as for mma.
void ReadRegisters(const Instruction& product, const Warp& warp, Tile<kWarpRows>& tile) {
  const int packed = 4 / BytesOf(product.element);
  for (int i = 0; i < 4; ++i) {
    const Lanes& lanes = warp.registers[product.operands[product.result_count + i]];
    for (int row = 0; row < 8; ++row) {
      std::array<uint32_t, 4> chunk;
      std::copy_n(&lanes[4 * row], 4, chunk.begin());
      const std::array<float, 8> values = Convert(product.element, chunk.data());
      for (int k = 0; k < 4 * packed; ++k)
        tile[i / 2 * 4 * packed + k][row + i % 2 * 8] = values[k];
    }
  }
}

// The products of two elements are exact, so both clones give the same sums. See arithmetic.cc for
// ThreadSanitizer.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
[[gnu::target_clones("fma", "default")]]
#endif
void MultiplyRow(const Tile<kWarpRows>& a, int row, const Tile<kMaxColumns>& b, int columns,
                 float* __restrict sums) {
  std::array<float, kMaxDepth> left;
  for (int k = 0; k < kMaxDepth; ++k) left[k] = a[k][row];
  for (int column = 0; column < columns; ++column) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < kMaxDepth; ++k) sum += left[k] * b[k][column];
    sums[column] = sum;
  }
}

// Each four registers hold 16 rows by 8 columns, as for mma.
void Accumulate(const Instruction& product, const Tile<kWarpRows>& a, const Tile<kMaxColumns>& b,
                Warp& warp) {
  const bool adds = (warp.registers[product.operands.back()][0] & 1) != 0;
  const float sign = product.is_negated ? -1 : 1;
  std::array<std::array<float, kMaxColumns>, kWarpRows> sums;
  for (int row = 0; row < kWarpRows; ++row)
    MultiplyRow(a, row, b, 2 * product.result_count, sums[row].data());
  for (int i = 0; i < product.result_count; ++i) {
    Lanes& lanes = warp.registers[product.operands[i]];
    if (!adds) lanes.fill(0);
    for (int row = 0; row < 8; ++row) {
      const float* const own = &sums[row + i / 2 % 2 * 8][i / 4 * 8 + i % 2];
      for (int place = 0; place < 4; ++place) {
        uint64_t& bits = lanes[4 * row + place];
        bits = std::bit_cast<uint32_t>(std::bit_cast<float>(static_cast<uint32_t>(bits)) +
                                       sign * own[2 * place]);
      }
    }
  }
}

absl::Status Multiply(const Instruction& product, std::span<Warp> warps, const Issue& issue) {
  const size_t b_operand = product.operands.size() - 2;
  const bool is_a_shared = b_operand == product.result_count + 1U;
  const auto value = [&](size_t operand) { return issue[product.operands[operand]][0]; };
  for (const Warp& warp : warps) {
    const Lanes& descriptors = warp.registers[product.operands[b_operand]];
    if (std::ranges::count(descriptors, value(b_operand)) != kWarpSize)
      return Fault("is given different descriptors of B by its threads");
  }

  Timeline& timeline = issue.cluster.timeline;
  const Agent agent = warps[0].products.agent != 0 ? warps[0].products.agent : timeline.NewAgent();
  const Stamp stamp{timeline.Tick(), agent, Stamp::Tag::kProduct, Stamp::kAnyLane};
  // Each warp reads its own rows of A, and all of B.
  std::array<Clock, kWarpgroupWarps> clocks;
  for (int i = 0; i < kWarpgroupWarps; ++i) {
    clocks[i] = warps[i].clock;
    clocks[i].Raise(warps[i].agent, warps[i].now);
  }
  Clock common = clocks[0];
  for (const Clock& clock : clocks) common.Meet(clock);
  const auto access = [&](const Clock& clock) {
    return Access{Use::kRead, &clock, stamp, agent, Stamp::kAnyLane};
  };

  Tile<kMaxColumns> b;
  if (product.element == Element::kTf32) b = {};
  TENON_RETURN_IF_ERROR(ReadShared<kMaxColumns>(
      {value(b_operand), product.element, product.is_transposed, 0, 2 * product.result_count},
      access(common), issue, b));
  for (int i = 0; i < kWarpgroupWarps; ++i) {
    Warp& warp = warps[i];
    Tile<kWarpRows> a{};
    if (is_a_shared) {
      const uint64_t descriptor = warp.registers[product.operands[product.result_count]][0];
      if (descriptor != value(product.result_count))
        return Fault("is given different descriptors of A by its threads");
      TENON_RETURN_IF_ERROR(ReadShared<kWarpRows>(
          {descriptor, product.element, product.is_a_transposed, i * kWarpRows, kWarpRows},
          access(clocks[i]), issue, a));
    } else {
      ReadRegisters(product, warp, a);
    }
    Accumulate(product, a, b, warp);
    Products& products = warp.products;
    products.agent = agent;
    products.groups.Start(stamp.time);
    products.due.resize(warp.registers.size());
    for (int sum = 0; sum < product.result_count; ++sum)
      products.due[product.operands[sum]] = stamp.time;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MultiplyAsync(const Instruction& product, Issue& issue) {
  Products& own = issue.warp.products;
  if (std::exchange(own.is_released, false)) return absl::OkStatus();
  if (!own.is_fenced) return Fault("no wgmma.fence comes before this wgmma");
  const int first = issue.warp.first_thread / kWarpSize / kWarpgroupWarps * kWarpgroupWarps;
  if ((first + kWarpgroupWarps) * kWarpSize > issue.cluster.block_threads)
    return Fault("a wgmma needs a warpgroup of 128 threads");
  const std::span<Warp> warps = std::span(issue.block.warps).subspan(first, kWarpgroupWarps);
  own.waiting_at = &product;
  if (std::ranges::any_of(warps,
                          [&](const Warp& warp) { return warp.products.waiting_at != &product; })) {
    issue.blocked = issue.active;
    return absl::OkStatus();
  }
  for (Warp& warp : warps) {
    warp.products.waiting_at = nullptr;
    warp.products.is_released = &warp != &issue.warp;
  }
  ++issue.cluster.events;
  const absl::Status status = Multiply(product, warps, issue);
  if (status.ok()) return status;
  return Fault("the wgmma of warpgroup ", first / kWarpgroupWarps, " ", status.message());
}

void AwaitProducts(const Instruction& wait, Issue& issue) {
  Products& products = issue.warp.products;
  issue.warp.clock.Raise(products.agent, products.groups.Await(wait.target));
}

absl::Status CheckUseOfSums(const Instruction& instruction, Products& products) {
  const std::span<const Register> operands = instruction.operands;
  Time due = 0;
  for (const Register source : operands.subspan(instruction.result_count))
    due = std::max(due, products.due[source]);
  if (due > products.groups.complete() && !instruction.is_move)
    return Fault("this reads a sum of a wgmma that was not awaited");
  if (instruction.kind == Instruction::Kind::kMultiplyAsync) return absl::OkStatus();
  for (const Register result : operands.first(instruction.result_count))
    products.due[result] = result == kSink ? 0 : due;
  return absl::OkStatus();
}

}  // namespace tenon::runner::ptx
