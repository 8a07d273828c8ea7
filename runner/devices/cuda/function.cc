#include "runner/devices/cuda/function.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "base/status.h"
#include "tenon/v1/gpu.pb.h"

namespace tenon::runner::cuda {
namespace {

// Drivers up to CUDA 13.1 set a bit in every map that is only safe for tensors of 128 KiB or more.
// CUTLASS and Triton clear it too.
void MendSmallTensor(const Driver& driver, const v1::GpuTensorMap& tensor, TensorMap& map) {
  constexpr int kCuda13Point1 = 13'010;
  uint64_t bytes = tensor.extents(0) * sizeof(uint16_t);
  for (int axis = 1; axis < tensor.extents_size(); ++axis)
    bytes += (tensor.extents(axis) - 1) * tensor.strides(axis - 1);
  int version = 0;
  if (bytes < 128 << 10 && driver.driver_get_version != nullptr &&
      driver.driver_get_version(&version) == kSuccess && version <= kCuda13Point1)
    map.opaque[1] &= ~(uint64_t{1} << 21);
}

Result Encode(const Driver& driver, const v1::GpuTensorMap& tensor, Address start, TensorMap& map) {
  void* const address = std::bit_cast<void*>(start);
  const Result result =
      tensor.lower_corner().empty()
          ? driver.tensor_map_encode_tiled(&map, kUInt16Elements, tensor.extents_size(), address,
                                           tensor.extents().data(), tensor.strides().data(),
                                           tensor.box().data(), tensor.steps().data(), 0,
                                           kSwizzle128Bytes, kPromote128Bytes, 0)
          : driver.tensor_map_encode_im2col(
                &map, kUInt16Elements, tensor.extents_size(), address, tensor.extents().data(),
                tensor.strides().data(), tensor.lower_corner().data(), tensor.upper_corner().data(),
                tensor.box(0), tensor.box(1), tensor.steps().data(), 0, kSwizzle128Bytes,
                kPromote128Bytes, 0);
  MendSmallTensor(driver, tensor, map);
  return result;
}

}  // namespace

absl::Status Function::Launch(const Driver& driver, std::span<uint64_t> arguments,
                              Handle stream) const {
  std::vector<void*> parameters;
  std::vector<uint64_t> own;
  for (const v1::GpuArgument& argument : launch->arguments()) {
    if (argument.buffer() >= arguments.size())
      return InputError("the artifact passes a buffer that its kernel lacks");
    own.push_back(argument.has_buffer() ? arguments[argument.buffer()] : argument.bits());
  }
  for (uint64_t& argument : own.empty() ? arguments : own) parameters.push_back(&argument);
  std::vector<TensorMap> maps;
  maps.reserve(launch->tensor_maps_size());
  for (const v1::GpuTensorMap& tensor : launch->tensor_maps()) {
    if (tensor.buffer() >= arguments.size())
      return InputError("the artifact has a tensor map of a buffer that its kernel lacks");
    TENON_RETURN_IF_ERROR(Check(
        driver, Encode(driver, tensor, arguments[tensor.buffer()], maps.emplace_back()), action));
    parameters.push_back(&maps.back());
  }
  parameters.push_back(nullptr);  // For the emulator, which counts them.

  LaunchAttribute early = {kProgrammaticSerialization, {1}};
  LaunchConfig config = {.grid = {launch->grid(0), launch->grid(1), launch->grid(2)},
                         .block = {launch->block(0), launch->block(1), launch->block(2)},
                         .shared_bytes = launch->dynamic_shared_bytes(),
                         .stream = stream,
                         .attributes = &early,
                         .attribute_count = 1};
  auto& [grid_x, grid_y, grid_z] = config.grid;
  if (launch->resident_blocks() > 0)
    grid_x = std::min(grid_x, launch->resident_blocks() * std::max(multiprocessors / 2 * 2, 2U));
  const Result result =
      launch->starts_early() && driver.launch_kernel_ex != nullptr
          ? driver.launch_kernel_ex(&config, handle, parameters.data(), nullptr)
          : driver.launch_kernel(handle, grid_x, grid_y, grid_z, config.block[0], config.block[1],
                                 config.block[2], config.shared_bytes, stream, parameters.data(),
                                 nullptr);
  return Check(driver, result, action);
}

}  // namespace tenon::runner::cuda
