// Programs for the instructions of sm_90. The `generate` script makes hopper.ptx of them.

#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_bf16.h>

#include <cstdint>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

__device__ uint32_t Shared(const void* place) { return __cvta_generic_to_shared(place); }

// With a scope of its own, so that each use has the same label and register.
__device__ void Await(uint64_t* mbarrier, uint32_t parity) {
  asm volatile(
      "{\n.reg .pred done;\nagain:\n"
      "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra again;\n}" ::"r"(Shared(mbarrier)),
      "r"(parity)
      : "memory");
}

__device__ void Expect(uint64_t* mbarrier, uint32_t bytes) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, mbarrier, bytes);
}

__device__ bool IsElected() {
  int is_elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, -1;\nselp.b32 %0, 1, 0, p;\n}" : "=r"(is_elected));
  return is_elected;
}

__device__ uint64_t Describe(const void* tile, uint64_t leading, uint64_t stride, uint64_t swizzle) {
  return (Shared(tile) & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | swizzle << 62;
}

// 64 by 16 sums, from K-major bfloat16 operands.
__device__ void Multiply(float (&sums)[8], uint64_t a, uint64_t b, int adds) {
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.b32 p, %10, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, p, 1, 1, 0, 0;\n}"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]), "+f"(sums[6]),
        "+f"(sums[7])
      : "l"(a), "l"(b), "r"(adds));
}

template <int kSpared>
__device__ void AwaitProducts(float (&sums)[8]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kSpared) : "memory");
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

__device__ void StoreSums(const float (&sums)[8], float* y) {
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  for (int i = 0; i < 8; ++i) y[(row + i / 2 % 2 * 8) * 16 + column + i / 4 * 8 + i % 2] = sums[i];
}

// Y = A B', where A has 64 rows for each block and B has 16. A fifth warp fills two stages, and each block of a pair
// fetches half of B for both.
extern "C" __global__ void __cluster_dims__(2) __maxnreg__(64)
    pipeline(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* y, int steps) {
  struct Stage {
    __nv_bfloat16 a[64][64], b[16][64];
  };
  extern __shared__ __align__(1024) Stage stages[];
  __shared__ uint64_t full[2], empty[2];
  const uint32_t rank = ptx::get_sreg_cluster_ctarank();
  if (threadIdx.x == 0) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&a));
    for (int i = 0; i < 2; ++i) {
      ptx::mbarrier_init(&full[i], 1);
      ptx::mbarrier_init(&empty[i], 8);
    }
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  }
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");

  if (__shfl_sync(~0U, threadIdx.x / 32, 0) == 4) {
    if (!IsElected()) return;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      Stage& stage = stages[step % 2];
      Await(&empty[step % 2], (step / 2 & 1) ^ 1);
      Expect(&full[step % 2], sizeof(Stage));
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stage.a, &a,
                                {64 * step, static_cast<int>(64 * blockIdx.x)}, &full[step % 2]);
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stage.b[8 * rank], &b,
                                {64 * step, static_cast<int>(8 * rank)}, &full[step % 2], uint16_t{3});
    }
    return;
  }
  float sums[8] = {};
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    Await(&full[step % 2], step / 2 & 1);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < 64; k += 16) {
      Multiply(sums, Describe(&stages[step % 2].a[0][k], 16, 1024, 1), Describe(&stages[step % 2].b[0][k], 16, 1024, 1),
               step + k);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    AwaitProducts<1>(sums);
    if (step == 0 || threadIdx.x % 32 >= 2) continue;
    ptx::mbarrier_arrive(ptx::sem_release, ptx::scope_cluster, ptx::space_cluster,
                         static_cast<uint64_t*>(__cluster_map_shared_rank(&empty[(step - 1) % 2], threadIdx.x % 32)));
  }
  AwaitProducts<0>(sums);
  StoreSums(sums, y + blockIdx.x * 64 * 16);
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

// Y = A B' at a depth of 16. The threads themselves lay the operands out, in matrices of 8 by 8 with no swizzle.
extern "C" __global__ void staged_product(const __nv_bfloat16* a_then_b, float* y) {
  __shared__ __align__(128) __nv_bfloat16 tiles[10][2][8][8];
#pragma unroll 1
  for (int i = threadIdx.x; i < 80 * 16; i += 128) tiles[i / 128][i / 8 % 2][i / 16 % 8][i % 8] = a_then_b[i];
  ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  float sums[8] = {};
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  Multiply(sums, Describe(tiles, 128, 256, 0), Describe(tiles[8], 128, 256, 0), 0);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  AwaitProducts<0>(sums);
  StoreSums(sums, y);
}

// 32 pixels of 8 channels, from one of them on, as one tap of a filter sees them.
extern "C" __global__ void gather_pixels(const __grid_constant__ CUtensorMap image, int w, int h, int n, uint16_t tap_w,
                                         uint16_t tap_h, uint4* y) {
  __shared__ __align__(128) uint4 pixels[32];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&full, 1);
    Expect(&full, sizeof(pixels));
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {0, %3, %4, %5}], [%2], {%6, %7};" ::"r"(Shared(pixels)),
        "l"(&image), "r"(Shared(&full)), "r"(w), "r"(h), "r"(n), "h"(tap_w), "h"(tap_h)
        : "memory");
  }
  __syncwarp();
  while (!ptx::mbarrier_try_wait_parity(&full, 0)) continue;
  y[threadIdx.x] = pixels[threadIdx.x];
}

// Each of three blocks adds the next one's shared memory to what the one after that wrote to global memory.
extern "C" __global__ void __cluster_dims__(1, 1, 3) exchange(const float4* x, float* between, float* y) {
  __shared__ float4 own[32];
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  const int rank = cluster.block_rank();
  own[threadIdx.x] = x[rank * 32 + threadIdx.x];
  between[rank * 32 + threadIdx.x] = 1000 * rank;
  cluster.sync();
  float4 next;
  asm volatile(
      "{\n.reg .b32 there;\nmapa.shared::cluster.u32 there, %4, %5;\n"
      "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [there];\n}"
      : "=f"(next.x), "=f"(next.y), "=f"(next.z), "=f"(next.w)
      : "r"(Shared(&own[threadIdx.x])), "r"((rank + 1) % 3)
      : "memory");
  y[rank * 32 + threadIdx.x] = next.w + between[(rank + 2) % 3 * 32 + threadIdx.x];
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}

// The second of two warps hands four rows to the first, through one buffer.
extern "C" __global__ void hand_over(const float* x, float* y) {
  __shared__ float row[32];
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
    if (threadIdx.x >= 32) {
      if (i > 0) asm volatile("bar.sync 2, 64;" ::: "memory");
      row[lane] = x[32 * i + lane];
      asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      y[32 * i + lane] = row[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

// Doubles 128 floats. They come in by a bulk copy and by cp.async, which signal one mbarrier, and leave by a bulk copy.
extern "C" __global__ void double_in_bulk(const float4* x, float4* y) {
  __shared__ float4 staged[32];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 17);
  __syncwarp();
  if (threadIdx.x >= 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(Shared(&staged[threadIdx.x])), "l"(&x[threadIdx.x]));
    ptx::cp_async_mbarrier_arrive_noinc(&full);
  } else if (threadIdx.x == 0) {
    Expect(&full, 256);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, staged, x, 256, &full);
  }
  Await(&full, 0);
  float4& own = staged[threadIdx.x];
  own = {2 * own.x, 2 * own.y, 2 * own.z, 2 * own.w};
  ptx::fence_proxy_async();
  __syncwarp();
  if (threadIdx.x != 0) return;
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, y, staged, sizeof(staged));
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
}
