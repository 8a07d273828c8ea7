// The part of CUDA's driver API that Tenon calls, as a table. NVIDIA's library fills it, or else
// the emulator does.

#ifndef TENON_RUNNER_DEVICES_CUDA_DRIVER_H_
#define TENON_RUNNER_DEVICES_CUDA_DRIVER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "runner/devices/traffic.h"

namespace tenon::runner::cuda {

// Values of CUresult.
using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kInvalidValue = 1;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNoBinaryForGpu = 209;
inline constexpr Result kInvalidPtx = 218;
inline constexpr Result kNotFound = 500;
inline constexpr Result kLaunchFailed = 719;

// Values of CUdevice_attribute.
inline constexpr int kClockKilohertz = 13;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kL2CacheBytes = 38;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;

// A CUfunction_attribute, a CUstream_flags and a CUstreamCaptureMode.
inline constexpr int kMaxDynamicSharedBytes = 8;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr int kThreadLocalCapture = 1;

using Address = uint64_t;
// A context, a module, a function, a stream, an event or a graph.
using Handle = void*;

// A CUtensorMap: how the copy engine of sm_90 finds a tensor's tiles. Its bytes are the driver's
// own.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> opaque;
};

// Values of CUtensorMapDataType, CUtensorMapSwizzle and CUtensorMapL2promotion.
inline constexpr int kUInt16Elements = 1;
inline constexpr int kSwizzle128Bytes = 3;
inline constexpr int kPromote128Bytes = 2;

// A CUlaunchAttribute whose value is an int.
struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};
// The kernel may start before the one ahead of it ends, and waits for it with griddepcontrol.
inline constexpr int kProgrammaticSerialization = 6;

// A CUlaunchConfig.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Bytes of global memory.
struct Region {
  Address start;
  uint64_t bytes;
};

struct Driver {
  Result (*get_error_string)(Result result, const char** text);
  Result (*device_get_count)(int* count);
  Result (*device_get)(int* device, int ordinal);
  Result (*device_get_name)(char* name, int size, int device);
  Result (*device_get_attribute)(int* value, int attribute, int device);
  Result (*device_total_mem)(size_t* bytes, int device);
  Result (*primary_ctx_retain)(Handle* context, int device);
  Result (*primary_ctx_release)(int device);
  Result (*ctx_set_current)(Handle context);
  Result (*stream_create)(Handle* stream, unsigned flags);
  Result (*stream_destroy)(Handle stream);
  Result (*stream_synchronize)(Handle stream);
  Result (*mem_alloc)(Address* address, size_t bytes);
  Result (*mem_free)(Address address);
  Result (*mem_alloc_host)(void** memory, size_t bytes);
  Result (*mem_free_host)(void* memory);
  Result (*memcpy_h_to_d)(Address to, const void* from, size_t bytes, Handle stream);
  Result (*memcpy_d_to_h)(void* to, Address from, size_t bytes, Handle stream);
  Result (*memcpy_d_to_d)(Address to, Address from, size_t bytes, Handle stream);
  Result (*memset_d8)(Address start, unsigned char value, size_t bytes, Handle stream);
  Result (*module_load_data)(Handle* module, const void* image);
  Result (*module_unload)(Handle module);
  Result (*module_get_function)(Handle* function, Handle module, const char* name);
  Result (*func_set_attribute)(Handle function, int attribute, int value);
  Result (*launch_kernel)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, Handle stream, void** parameters, void** extra);
  Result (*stream_begin_capture)(Handle stream, int mode);
  Result (*stream_end_capture)(Handle stream, Handle* graph);
  Result (*graph_instantiate)(Handle* executable, Handle graph, uint64_t flags);
  Result (*graph_destroy)(Handle graph);
  Result (*graph_launch)(Handle executable, Handle stream);
  Result (*graph_exec_destroy)(Handle executable);
  Result (*event_create)(Handle* event, unsigned flags);
  Result (*event_destroy)(Handle event);
  Result (*event_record)(Handle event, Handle stream);
  Result (*event_elapsed_time)(float* milliseconds, Handle start, Handle end);

  // Null in a driver from before CUDA 12.3, the first whose graphs keep a launch's attributes.
  Result (*launch_kernel_ex)(const LaunchConfig* config, Handle function, void** parameters,
                             void** extra);
  Result (*tensor_map_encode_tiled)(TensorMap* map, int element_type, uint32_t rank, void* address,
                                    const uint64_t* extents, const uint64_t* strides,
                                    const uint32_t* box, const uint32_t* steps, int interleave,
                                    int swizzle, int promotion, int fill);
  Result (*tensor_map_encode_im2col)(TensorMap* map, int element_type, uint32_t rank, void* address,
                                     const uint64_t* extents, const uint64_t* strides,
                                     const int* lower_corner, const int* upper_corner,
                                     uint32_t channels, uint32_t pixels, const uint32_t* steps,
                                     int interleave, int swizzle, int promotion, int fill);

  // NVIDIA's own; null in the emulator's.
  Result (*driver_get_version)(int* version);
  Result (*launch_host_func)(Handle stream, void (*function)(void*), void* argument);
  Result (*device_get_pci_bus_id)(char* id, int size, int device);

  // The emulator's own; null in NVIDIA's. See Device::TakeTraffic.
  Traffic (*take_traffic)();
  // The next launch may touch no other bytes of what mem_alloc gave.
  void (*bound_next_launch)(const Region* regions, size_t count);
};

// The error for a result: "the GPU cannot ACTION: REASON".
absl::Status Check(const Driver& driver, Result result, std::string_view action);

// NVIDIA's, loaded and initialised. An error says why this machine has none.
absl::StatusOr<const Driver*> InstalledDriver();

}  // namespace tenon::runner::cuda

#endif  // TENON_RUNNER_DEVICES_CUDA_DRIVER_H_
