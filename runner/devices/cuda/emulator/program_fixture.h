// For tests alone: runs the PTX in testdata/ through the emulator's driver table.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_FIXTURE_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_FIXTURE_H_

#include <bit>
#include <cstdint>
#include <fstream>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runner/devices/cuda/emulator/emulator.h"
#include "runner/devices/cuda/emulator/halves.h"

namespace tenon::runner::ptx {

// Small integers in no simple order, so that sums of their products are exact.
inline std::vector<float> Scattered(size_t count, uint32_t seed) {
  std::vector<float> values(count);
  for (float& value : values) {
    seed = seed * 1'664'525 + 1'013'904'223;
    value = static_cast<float>(seed >> 28) - 8;
  }
  return values;
}

inline std::vector<uint16_t> ToBFloat16(const std::vector<float>& values) {
  std::vector<uint16_t> bits;
  for (const float value : values) bits.push_back(std::bit_cast<uint32_t>(value) >> 16);
  return bits;
}

inline std::vector<uint16_t> ToFloat16(const std::vector<float>& values) {
  std::vector<uint16_t> bits;
  for (const float value : values) bits.push_back(Float16::Of(value));
  return bits;
}

inline std::vector<float> Transposed(const std::vector<float>& values, size_t columns) {
  const size_t rows = values.size() / columns;
  std::vector<float> result(values.size());
  for (size_t i = 0; i < values.size(); ++i) result[i % columns * rows + i / columns] = values[i];
  return result;
}

// A B', where both are in rows of `depth`.
inline std::vector<float> Product(const std::vector<float>& a, const std::vector<float>& b,
                                  size_t depth) {
  const size_t columns = b.size() / depth;
  std::vector<float> sums(a.size() / depth * columns);
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t k = 0; k < depth; ++k)
      sums[i] += a[i / columns * depth + k] * b[i % columns * depth + k];
  }
  return sums;
}

class ProgramTest : public testing::Test {
 protected:
  static constexpr int kFloat32Elements = 7;

  struct Shape {
    std::array<unsigned, 3> grid = {1, 1, 1};
    unsigned threads = 32;
    unsigned shared_bytes = 0;
    bool overlaps = false;  // Whether it may start before the launch ahead of it ends.
  };

  ProgramTest() { gpu_.primary_ctx_retain(&context_, 0); }
  ~ProgramTest() override { gpu_.primary_ctx_release(0); }

  void Read(const std::string& name) {
    const std::ifstream file("runner/devices/cuda/emulator/testdata/" + name);
    ptx_ = (std::ostringstream() << file.rdbuf()).str();
  }

  // Replaces each match of a regular expression in the PTX.
  void Plant(const std::string& pattern, const std::string& replacement) {
    const std::string planted = std::regex_replace(ptx_, std::regex(pattern), replacement);
    CHECK(planted != ptx_) << pattern;
    ptx_ = planted;
  }

  template <typename T>
  cuda::Address Upload(const std::vector<T>& values) {
    cuda::Address address = 0;
    CHECK_EQ(gpu_.mem_alloc(&address, values.size() * sizeof(T)), cuda::kSuccess);
    gpu_.memcpy_h_to_d(address, values.data(), values.size() * sizeof(T), nullptr);
    return address;
  }

  cuda::Address Zeros(size_t words) { return Upload(std::vector<uint32_t>(words)); }

  template <typename T = float>
  std::vector<T> Download(cuda::Address address, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(Reason(gpu_.memcpy_d_to_h(values.data(), address, count * sizeof(T), nullptr)), "");
    return values;
  }

  // Of a matrix in rows. Sizes are {columns, rows}, and a box's row is the span of its swizzle.
  // Elements of 4 bytes are floats.
  cuda::TensorMap MapMatrix(cuda::Address address, uint32_t element_bytes,
                            std::array<uint64_t, 2> extents, std::array<uint32_t, 2> box) {
    cuda::TensorMap map;
    const uint64_t stride = extents[0] * element_bytes;
    const uint32_t steps[] = {1, 1};
    const int swizzle = std::countr_zero(box[0] * element_bytes / 16);
    EXPECT_EQ(Reason(gpu_.tensor_map_encode_tiled(
                  &map, element_bytes == 4 ? kFloat32Elements : element_bytes / 2, 2,
                  reinterpret_cast<void*>(address), extents.data(), &stride, box.data(), steps, 0,
                  swizzle, 0, 0)),
              "");
    return map;
  }

  // Why it fails, or else "".
  template <typename... Arguments>
  std::string Launch(const char* entry, Shape shape, Arguments... arguments) {
    return LaunchWith(entry, shape, {&arguments...});
  }

  std::string LaunchWith(const char* entry, Shape shape, std::vector<void*> parameters) {
    cuda::Handle module;
    cuda::Result result = gpu_.module_load_data(&module, ptx_.c_str());
    if (result != cuda::kSuccess) return Reason(result);
    cuda::Handle function;
    CHECK_EQ(gpu_.module_get_function(&function, module, entry), cuda::kSuccess) << entry;
    gpu_.func_set_attribute(function, cuda::kMaxDynamicSharedBytes,
                            static_cast<int>(shape.shared_bytes));
    cuda::LaunchAttribute overlap{cuda::kProgrammaticSerialization, {shape.overlaps ? 1 : 0}};
    const cuda::LaunchConfig config{
        shape.grid, {shape.threads, 1, 1}, shape.shared_bytes, nullptr, &overlap, 1};
    parameters.push_back(nullptr);
    result = gpu_.launch_kernel_ex(&config, function, parameters.data(), nullptr);
    gpu_.module_unload(module);
    return Reason(result != cuda::kSuccess ? result : gpu_.stream_synchronize(nullptr));
  }

  std::string Reason(cuda::Result result) const {
    const char* text = "";
    if (result != cuda::kSuccess) gpu_.get_error_string(result, &text);
    return text;
  }

  const cuda::Driver& gpu_ = cuda::EmulatedDriver();
  cuda::Handle context_ = nullptr;
  std::string ptx_;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_PROGRAM_FIXTURE_H_
