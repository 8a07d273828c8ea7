#include "runner/devices/cuda/driver.h"

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "runner/devices/driver_library.h"

namespace tenon::runner::cuda {
namespace {

absl::StatusOr<Driver> Load() {
  DriverLibrary library("libcuda.so.1");
  Driver driver{};
  Result (*init)(unsigned flags) = nullptr;
  library.Find("cuInit", init);
  library.Find("cuGetErrorString", driver.get_error_string);
  library.Find("cuDeviceGetCount", driver.device_get_count);
  library.Find("cuDeviceGet", driver.device_get);
  library.Find("cuDeviceGetName", driver.device_get_name);
  library.Find("cuDeviceGetAttribute", driver.device_get_attribute);
  library.Find("cuDeviceTotalMem_v2", driver.device_total_mem);
  library.Find("cuDevicePrimaryCtxRetain", driver.primary_ctx_retain);
  library.Find("cuDevicePrimaryCtxRelease_v2", driver.primary_ctx_release);
  library.Find("cuCtxSetCurrent", driver.ctx_set_current);
  library.Find("cuStreamCreate", driver.stream_create);
  library.Find("cuStreamDestroy_v2", driver.stream_destroy);
  library.Find("cuStreamSynchronize", driver.stream_synchronize);
  library.Find("cuMemAlloc_v2", driver.mem_alloc);
  library.Find("cuMemFree_v2", driver.mem_free);
  library.Find("cuMemAllocHost_v2", driver.mem_alloc_host);
  library.Find("cuMemFreeHost", driver.mem_free_host);
  library.Find("cuMemcpyHtoDAsync_v2", driver.memcpy_h_to_d);
  library.Find("cuMemcpyDtoHAsync_v2", driver.memcpy_d_to_h);
  library.Find("cuMemcpyDtoDAsync_v2", driver.memcpy_d_to_d);
  library.Find("cuMemsetD8Async", driver.memset_d8);
  library.Find("cuModuleLoadData", driver.module_load_data);
  library.Find("cuModuleUnload", driver.module_unload);
  library.Find("cuModuleGetFunction", driver.module_get_function);
  library.Find("cuFuncSetAttribute", driver.func_set_attribute);
  library.Find("cuLaunchKernel", driver.launch_kernel);
  library.Find("cuStreamBeginCapture_v2", driver.stream_begin_capture);
  library.Find("cuStreamEndCapture", driver.stream_end_capture);
  library.Find("cuGraphInstantiateWithFlags", driver.graph_instantiate);
  library.Find("cuGraphDestroy", driver.graph_destroy);
  library.Find("cuGraphLaunch", driver.graph_launch);
  library.Find("cuGraphExecDestroy", driver.graph_exec_destroy);
  library.Find("cuEventCreate", driver.event_create);
  library.Find("cuEventDestroy_v2", driver.event_destroy);
  library.Find("cuEventRecord", driver.event_record);
  library.Find("cuEventElapsedTime", driver.event_elapsed_time);
  library.Find("cuDriverGetVersion", driver.driver_get_version);
  library.Find("cuLaunchHostFunc", driver.launch_host_func);
  library.Find("cuDeviceGetPCIBusId", driver.device_get_pci_bus_id);
  constexpr int kCuda12Point3 = 12'030;
  if (int version = 0; library.status().ok() && driver.driver_get_version(&version) == kSuccess &&
                       version >= kCuda12Point3) {
    library.Find("cuLaunchKernelEx", driver.launch_kernel_ex);
    library.Find("cuTensorMapEncodeTiled", driver.tensor_map_encode_tiled);
    library.Find("cuTensorMapEncodeIm2col", driver.tensor_map_encode_im2col);
  }
  if (!library.status().ok()) return library.status();
  if (const Result result = init(0); result != kSuccess) {
    return absl::NotFoundError(absl::StrCat("the CUDA driver does not start: error ", result));
  }
  return driver;
}

}  // namespace

absl::Status Check(const Driver& driver, Result result, std::string_view action) {
  if (result == kSuccess) return absl::OkStatus();
  const char* text = nullptr;
  driver.get_error_string(result, &text);
  const std::string message = absl::StrCat("the GPU cannot ", action, ": ",
                                           text != nullptr ? text : absl::StrCat("error ", result));
  return result == kOutOfMemory ? absl::ResourceExhaustedError(message)
                                : absl::InternalError(message);
}

absl::StatusOr<const Driver*> InstalledDriver() {
  static const absl::NoDestructor<absl::StatusOr<Driver>> kDriver(Load());
  if (!kDriver->ok()) return kDriver->status();
  return &**kDriver;
}

}  // namespace tenon::runner::cuda
