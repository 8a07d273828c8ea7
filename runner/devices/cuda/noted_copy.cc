#include "runner/devices/cuda/noted_copy.h"

#include "absl/base/no_destructor.h"

namespace tenon::runner::cuda {
namespace {

constexpr char kSource[] = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry noted_copy(.param .u64 note, .param .u64 faults, .param .u64 launch) {
  .reg .pred %done;
  .reg .b32 %thread, %threads, %word;
  .reg .b64 %note, %from, %to, %bytes, %offset, %stride, %place;
  ld.param.u64 %note, [note];
  ld.global.u64 %from, [%note];
  ld.global.u64 %to, [%note+8];
  ld.global.u64 %bytes, [%note+16];
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  mul.wide.u32 %offset, %thread, 4;
  mul.wide.u32 %stride, %threads, 4;
NEXT:
  setp.ge.u64 %done, %offset, %bytes;
  @%done bra END;
  add.u64 %place, %from, %offset;
  ld.global.b32 %word, [%place];
  add.u64 %place, %to, %offset;
  st.global.b32 [%place], %word;
  add.u64 %offset, %offset, %stride;
  bra NEXT;
END:
  ret;
}
)";

v1::GpuKernel Describe() {
  v1::GpuKernel kernel;
  kernel.set_symbol("noted_copy");
  kernel.set_source(kSource);
  v1::GpuLaunch& launch = *kernel.add_launches();
  launch.set_entry(kernel.symbol());
  for (const uint32_t size : {1, 1, 1}) launch.add_grid(size);
  for (const uint32_t size : {1024, 1, 1}) launch.add_block(size);
  return kernel;
}

}  // namespace

const v1::GpuKernel& NotedCopy() {
  static const absl::NoDestructor<v1::GpuKernel> kKernel(Describe());
  return *kKernel;
}

}  // namespace tenon::runner::cuda
