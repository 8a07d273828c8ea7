#include "runner/devices/cuda/emulator/warpgroups.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "base/status.h"
#include "runner/devices/cuda/emulator/tiles.h"

namespace tenon::runner::ptx {
namespace {

constexpr int kWarpRows = 16;

// Adds to `sums`. The products of two elements are exact, so both clones give the same, and so are
// sums of 32 products of bytes. See float_operations.cc for ThreadSanitizer.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
[[gnu::target_clones("fma", "default")]]
#endif
void MultiplyRow(const Tile& a, int row, const Tile& b, int depth, int columns,
                 float* __restrict sums) {
  for (int first = 0; first < depth; first += 8) {
    std::array<float, 8> left;
    for (int k = 0; k < 8; ++k) left[k] = a[first + k][row];
    for (int column = 0; column < columns; ++column) {
#pragma unroll
      for (int k = 0; k < 8; ++k) sums[column] += left[k] * b[first + k][column];
    }
  }
}

// Each four registers hold 16 rows by 8 columns, as for mma. Integers wrap.
template <typename Sum>
void Accumulate(const Instruction& product, const Tile& a, int first_row, const Tile& b,
                Warp& warp) {
  const bool adds = (warp.registers[product.operands.back()][0] & 1) != 0;
  const int columns = 2 * product.result_count;
  std::array<std::array<float, kMaxLines>, kWarpRows> sums;
  for (int row = 0; row < kWarpRows; ++row) {
    std::fill_n(sums[row].begin(), columns, 0);
    MultiplyRow(a, first_row + row, b, DepthOf(product.a_element), columns, sums[row].data());
  }
  for (int i = 0; i < product.result_count; ++i) {
    Lanes& lanes = warp.registers[product.operands[i]];
    if (!adds) lanes.fill(0);
    for (int row = 0; row < 8; ++row) {
      const float* const own = &sums[row + i / 2 % 2 * 8][i / 4 * 8 + i % 2];
      for (int place = 0; place < 4; ++place) {
        uint64_t& bits = lanes[4 * row + place];
        if constexpr (std::same_as<Sum, float>) {
          bits = std::bit_cast<uint32_t>(std::bit_cast<float>(static_cast<uint32_t>(bits)) +
                                         own[2 * place]);
        } else {
          bits += static_cast<Sum>(own[2 * place]);
        }
      }
    }
  }
}

absl::Status Multiply(const Instruction& product, std::span<Warp> warps, const Issue& issue) {
  const size_t b_operand = product.operands.size() - 2;
  const bool is_a_shared = b_operand == product.result_count + 1U;
  const auto value = [&](size_t operand) { return issue[product.operands[operand]][0]; };
  for (size_t operand = is_a_shared ? b_operand - 1 : b_operand; operand <= b_operand; ++operand) {
    for (const Warp& warp : warps) {
      if (std::ranges::count(warp.registers[product.operands[operand]], value(operand)) !=
          kWarpSize)
        return Fault("is given different descriptors by its threads");
    }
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

  Tile a;
  Tile b;
  TENON_RETURN_IF_ERROR(ReadShared(
      {value(b_operand), product.b_element, product.is_transposed, 0, 2 * product.result_count},
      access(common), issue, b));
  for (int i = 0; i < kWarpgroupWarps; ++i) {
    Warp& warp = warps[i];
    const int first_row = i * kWarpRows;
    if (is_a_shared) {
      TENON_RETURN_IF_ERROR(ReadShared({value(product.result_count), product.a_element,
                                        product.is_a_transposed, first_row, kWarpRows},
                                       access(clocks[i]), issue, a));
    } else {
      ReadRegisters(std::span(product.operands).subspan(product.result_count), product.a_element,
                    warp, first_row, a);
    }
    (IsInteger(product.a_element) ? Accumulate<int32_t> : Accumulate<float>)(product, a, first_row,
                                                                             b, warp);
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
  absl::Status status = Multiply(product, warps, issue);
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
