// Programs for the emulator that Tenon's code generator had no hand in. The `generate` script makes programs.ptx of
// them.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cstdint>

// Lanes leave the loop at different times.
extern "C" __global__ void collatz_steps(const int* start, int* steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  int count = 0;
  for (long long n = start[i]; n > 1; ++count) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  steps[i] = count;
}

extern "C" __global__ void integers(const int* x, int* y) {
  const int a = x[threadIdx.x];
  int* own = y + 6 * threadIdx.x;
  own[0] = a / 7;
  own[1] = a % 10;
  own[2] = static_cast<unsigned>(a) / 3;
  own[3] = static_cast<int8_t>(a) * static_cast<int16_t>(a >> 3);
  own[4] = max(abs(a), 50) ^ (static_cast<unsigned>(a) >> 5 & 0x7f);
  own[5] = static_cast<int>(static_cast<float>(a) * 0.37f);
}

extern "C" __global__ void sum(const float4* x, float* total) {
  extern __shared__ float of_warp[];
  const float4 four = x[blockIdx.x * blockDim.x + threadIdx.x];
  float own = four.x + four.y + four.z + four.w;
  for (int step = 16; step > 0; step /= 2) own += __shfl_down_sync(~0U, own, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < blockDim.x / 32; ++warp) own += of_warp[warp];
  atomicAdd(total, own);
}

// A running sum within each 8 lanes, less the first of those.
extern "C" __global__ void scan(const int* x, int* y) {
  int own = x[threadIdx.x];
  for (int step = 1; step < 8; step *= 2) {
    const int before = __shfl_up_sync(~0U, own, step, 8);
    if (threadIdx.x % 8 >= step) own += before;
  }
  y[threadIdx.x] = own - __shfl_sync(~0U, own, 0, 8);
}

template <int kPadding, bool kWaits>
__device__ void Transpose(const float* x, float* y) {
  __shared__ float tile[32][32 + kPadding];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
  if (kWaits) __syncthreads();
  y[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
extern "C" __global__ void transpose_padded(const float* x, float* y) { Transpose<1, true>(x, y); }
extern "C" __global__ void transpose_unpadded(const float* x, float* y) { Transpose<0, true>(x, y); }
extern "C" __global__ void transpose_racing(const float* x, float* y) { Transpose<1, false>(x, y); }
extern "C" __global__ void transpose_directly(const float* x, float* y) {
  y[threadIdx.y * 32 + threadIdx.x] = x[threadIdx.x * 32 + threadIdx.y];
}

template <bool kWaits>
__device__ void Reverse(const float4* x, float4* y) {
  __shared__ float4 staged[32];
  __pipeline_memcpy_async(&staged[threadIdx.x], &x[threadIdx.x], 16);
  __pipeline_commit();
  __pipeline_wait_prior(kWaits ? 0 : 1);
  __syncthreads();
  y[threadIdx.x] = staged[31 - threadIdx.x];
}
extern "C" __global__ void reverse(const float4* x, float4* y) { Reverse<true>(x, y); }
extern "C" __global__ void reverse_too_soon(const float4* x, float4* y) { Reverse<false>(x, y); }

extern "C" __global__ void divergent_barrier(const float* x, float* y) {
  if (x[threadIdx.x] < 5) __syncthreads();
  y[threadIdx.x] = 1;
}

extern "C" __global__ void misaligned(const float* x, float4* y) {
  y[threadIdx.x] = reinterpret_cast<const float4*>(x + 1)[threadIdx.x];
}

// The products take A of 16 by K and then B of K by 8, in rows, and give 16 by 8 sums. Their indices are
// the formulas of the PTX manual's "Matrix Fragments", element by element.
template <typename Sum>
__device__ void StoreSums(const Sum (&c)[4], Sum* y) {
  const int group = threadIdx.x >> 2, place = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) y[(i < 2 ? group : group + 8) * 8 + place * 2 + (i & 1)] = c[i];
}

#define MMA(types, sum, a, b, c)                                                                   \
  asm("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

extern "C" __global__ void product_float16(const float* x, float* y) {
  const int group = threadIdx.x >> 2, place = threadIdx.x % 4;
  uint32_t a[4] = {}, b[2] = {};
  for (int i = 0; i < 8; ++i) {
    const int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
    const int column = place * 2 + (i & 1) + (i >= 4 ? 8 : 0);
    a[i / 2] |= __half_as_ushort(__float2half(x[row * 16 + column])) << 16 * (i & 1);
  }
  for (int i = 0; i < 4; ++i) {
    const int row = place * 2 + (i & 1) + (i >= 2 ? 8 : 0);
    b[i / 2] |= __half_as_ushort(__float2half(x[256 + row * 8 + group])) << 16 * (i & 1);
  }
  float c[4] = {};
  MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", a, b, c);
  StoreSums(c, y);
}

extern "C" __global__ void product_tf32(const float* x, float* y) {
  const int group = threadIdx.x >> 2, place = threadIdx.x % 4;
  uint32_t a[4], b[2];
  for (int i = 0; i < 4; ++i) {
    a[i] = __float_as_uint(x[(i == 0 || i == 2 ? group : group + 8) * 8 + (i < 2 ? place : place + 4)]);
  }
  for (int i = 0; i < 2; ++i) b[i] = __float_as_uint(x[128 + (i == 0 ? place : place + 4) * 8 + group]);
  float c[4] = {};
  MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", a, b, c);
  StoreSums(c, y);
}

extern "C" __global__ void product_bfloat16(const float* x, float* y) {
  __shared__ __align__(16) __nv_bfloat16 staged[384];
  for (int i = threadIdx.x; i < 384; i += 32) staged[i] = __float2bfloat16(x[i]);
  __syncthreads();
  const auto address = [](const void* row) { return static_cast<uint32_t>(__cvta_generic_to_shared(row)); };
  uint32_t a[4], b[2];
  asm("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
      : "r"(address(&staged[threadIdx.x % 16 * 16 + threadIdx.x / 16 * 8]))
      : "memory");
  asm("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
      : "=r"(b[0]), "=r"(b[1])
      : "r"(address(&staged[256 + threadIdx.x % 16 * 8]))
      : "memory");
  float c[4] = {};
  MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f", a, b, c);
  StoreSums(c, y);
}

// Its inputs are the low bytes of integers.
template <bool kIsSigned>
__device__ void MultiplyBytes(const int* x, int* y) {
  const int group = threadIdx.x >> 2, place = threadIdx.x % 4;
  uint32_t a[4] = {}, b[2] = {};
  for (int i = 0; i < 16; ++i) {
    const int row = i < 4 || (8 <= i && i < 12) ? group : group + 8;
    const int column = place * 4 + (i & 3) + (i >= 8 ? 16 : 0);
    a[i / 4] |= (x[row * 32 + column] & 0xffU) << 8 * (i & 3);
  }
  for (int i = 0; i < 8; ++i) {
    const int row = place * 4 + (i & 3) + (i >= 4 ? 16 : 0);
    b[i / 4] |= (x[512 + row * 8 + group] & 0xffU) << 8 * (i & 3);
  }
  int c[4] = {};
  if (kIsSigned) {
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r", a, b, c);
  } else {
    MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r", a, b, c);
  }
  StoreSums(c, y);
}
extern "C" __global__ void product_int8(const int* x, int* y) { MultiplyBytes<true>(x, y); }
extern "C" __global__ void product_uint8(const int* x, int* y) { MultiplyBytes<false>(x, y); }
