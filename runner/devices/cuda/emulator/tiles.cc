#include "runner/devices/cuda/emulator/tiles.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/status.h"
#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/places.h"
#include "runner/devices/cuda/emulator/tensor_maps.h"

namespace tenon::runner::ptx {
namespace {

constexpr int kChunkBytes = 16;

// The elements of a chunk are the first DepthOf(element) / 2.
using Floats = std::array<float, kChunkBytes>;

template <typename T, typename ToFloat>
Floats ConvertEach(const void* chunk, ToFloat to_float) {
  std::array<T, kChunkBytes / sizeof(T)> bits;
  std::memcpy(bits.data(), chunk, kChunkBytes);
  Floats values;
  for (size_t i = 0; i < bits.size(); ++i) values[i] = to_float(bits[i]);
  return values;
}

Floats Convert(Element element, const void* chunk) {
  switch (element) {
    case Element::kFloat16:
      return ConvertEach<uint16_t>(chunk, Float16::ToFloat);
    case Element::kBFloat16:
      return ConvertEach<uint16_t>(chunk, [](uint32_t a) { return std::bit_cast<float>(a << 16); });
    case Element::kTf32:
      return ConvertEach<uint32_t>(chunk,
                                   [](uint32_t a) { return std::bit_cast<float>(a & 0xffffe000); });
    case Element::kInt8:
      return ConvertEach<int8_t>(chunk, [](float a) { return a; });
    case Element::kUInt8:
      return ConvertEach<uint8_t>(chunk, [](float a) { return a; });
  }
  return {};
}

// See "Matrix Descriptor Format" and "Canonical Layouts" in the PTX manual.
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

}  // namespace

absl::Status ReadShared(const SharedLines& lines, Access access, const Issue& issue, Tile& tile) {
  const Descriptor descriptor(lines.descriptor);
  if (descriptor.base_offset != 0)
    return Fault("has a descriptor with a base offset, which the emulator does not know");
  access.swizzle = descriptor.swizzle;
  const int depth = DepthOf(lines.element);
  const bool across = lines.is_transposed;
  for (int line = lines.first; line < lines.first + lines.count; line += across ? 8 : 1) {
    for (int k = 0; k < depth; k += across ? 1 : depth / 2) {
      const uint32_t offset =
          across ? descriptor.AcrossLines(line, k) : descriptor.AlongDepth(line, k == 0 ? 0 : 1);
      TENON_ASSIGN_OR_RETURN(const char* const chunk,
                             Locate({Space::kShared, offset | issue.block.rank << kRankShift},
                                    kChunkBytes, access, issue));
      const Floats values = Convert(lines.element, chunk);
      if (across) {
        std::copy_n(values.begin(), 8, &tile[k][line]);
      } else {
        for (int i = 0; i < depth / 2; ++i) tile[k + i][line] = values[i];
      }
    }
  }
  return absl::OkStatus();
}

void ReadRegisters(std::span<const Register> operands, Element element, const Warp& warp,
                   int first_row, Tile& tile) {
  const int half = DepthOf(element) / 2;
  for (int i = 0; i < 4; ++i) {
    for (int row = 0; row < 8; ++row) {
      std::array<uint32_t, 4> chunk;
      std::copy_n(&warp.registers[operands[i]][4 * row], 4, chunk.begin());
      const Floats values = Convert(element, chunk.data());
      for (int k = 0; k < half; ++k)
        tile[i / 2 * half + k][first_row + i % 2 * 8 + row] = values[k];
    }
  }
}

}  // namespace tenon::runner::ptx
