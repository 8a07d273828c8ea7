// Programs for the instructions that nvcc ordinarily emits. The `generate` script makes instructions.ptx of them.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>
#include <cuda/atomic>
#include <cuda/ptx>

// Writes a thread's results side by side.
template <typename T, int kCount>
__device__ void Emit(T* y, const T (&results)[kCount]) {
  for (int i = 0; i < kCount; ++i) y[threadIdx.x * kCount + i] = results[i];
}

extern "C" __global__ void approximations(const float* x, float* y) {
  const float a = x[threadIdx.x];
  Emit(y, {__expf(a), __log2f(a), __sinf(a), __cosf(a), __tanhf(a), rsqrtf(a), __fdividef(3, a),
           __half2float(hrcp(__float2half(a)))});
}

// These are built of directed roundings, saturation, carries and a table in global memory.
extern "C" __global__ void library_functions(const float* x, float* y) {
  const float a = x[threadIdx.x];
  Emit(y, {expf(a), log1pf(a), erff(a), sinf(a * 1e6f)});
}

extern "C" __global__ void roundings(const float* x, float* y) {
  const float a = x[threadIdx.x];
  Emit(y, {__fadd_rd(a, 0x1p-40f), __fadd_ru(a, 0x1p-40f), __fadd_rz(a, -0x1p-40f), __saturatef(a),
           static_cast<float>(__float2int_rn(a)), static_cast<float>(__float2int_rd(a)),
           static_cast<float>(__float2int_ru(a)), __int2float_rz(0x1000003)});
}

// Spelt out, since nvcc chooses these only under other flags, or not at all.
extern "C" __global__ void modifiers(const float* x, float* y) {
  const float a = x[threadIdx.x];
  float flushed, clamped, both, opposite;
  asm("mul.ftz.f32 %0, %1, 0f00400000;" : "=f"(flushed) : "f"(a));
  asm("min.xorsign.abs.f32 %0, %1, 0f40000000;" : "=f"(clamped) : "f"(a));
  asm("{\n.reg .pred p, q, is_first;\nsetp.eq.u32 is_first, %3, 0;\nsetp.lt.and.f32 p|q, %2, 0f00000000, !is_first;\n"
      "selp.f32 %0, 0f3F800000, 0f00000000, p;\nselp.f32 %1, 0f3F800000, 0f00000000, q;\n}"
      : "=f"(both), "=f"(opposite)
      : "f"(a), "r"(threadIdx.x));
  const unsigned below = cuda::ptx::get_sreg_lanemask_lt() & __activemask();
  Emit(y, {flushed, clamped, both, opposite, static_cast<float>(below)});
}

extern "C" __global__ void halves(const float* x, float* y) {
  const float a = x[threadIdx.x];
  const __half2 pair = __floats2half2_rn(a, -2 * a);
  const __nv_bfloat162 brain = __floats2bfloat162_rn(a, -2 * a);
  const float2 sum = __half22float2(__hfma2(pair, pair, __hneg2(pair)));
  const float2 most = __bfloat1622float2(__hmax2(__hmul2(brain, brain), __habs2(brain)));
  Emit(y, {sum.x, sum.y, most.x, most.y, __half2float(__hsub(pair.x, __int2half_rn(threadIdx.x))),
           static_cast<float>(__hlt(pair.x, pair.y)), static_cast<float>(__half2int_rz(pair.x)), __high2float(__hgt2(pair, __hneg2(pair)))});
}

extern "C" __global__ void wide_integers(const unsigned __int128* x, unsigned __int128* y) {
  Emit(y, {x[0] + x[1], x[0] - x[1]});
}

__constant__ unsigned primes[] = {2, 3, 5, 7};

extern "C" __global__ void bits(const unsigned* x, unsigned* y) {
  const unsigned a = x[threadIdx.x];
  unsigned chosen;
  asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(chosen) : "r"(a), "r"(0x12345678), "r"(0xff00ff00));
  Emit<unsigned>(y, {static_cast<unsigned>(__popc(a)), static_cast<unsigned>(__clz(a)), static_cast<unsigned>(__ffs(a)),
                     __brev(a), static_cast<unsigned>(__dp4a(static_cast<int>(a), 0x01ff0203, 5)),
                     __funnelshift_lc(a, 7, 40), __usad(a, 100, 1), chosen, primes[a % 4]});
}

extern "C" __global__ void votes(const unsigned* x, unsigned* y) {
  const unsigned a = x[threadIdx.x];
  // Each half of the warp votes by itself.
  const unsigned half = threadIdx.x < 16 ? 0xffff : 0xffff0000;
  Emit<unsigned>(y, {__ballot_sync(~0U, a % 3 == 0), static_cast<unsigned>(__all_sync(half, a < 20)),
                     static_cast<unsigned>(__any_sync(half, a == 20)), __match_any_sync(~0U, a / 8),
                     __reduce_add_sync(half, a), static_cast<unsigned>(__reduce_min_sync(~0U, static_cast<int>(a) - 5)),
                     static_cast<unsigned>(__syncthreads_count(a < 7)), static_cast<unsigned>(__syncthreads_or(a == 9)),
                     static_cast<unsigned>(__syncthreads_and(a != 9))});
}

extern "C" __global__ void atomics(unsigned* y, float4* sums, __half2* pair) {
  __shared__ unsigned count;
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  atomicAdd(&y[0], count);
  atomicMax(&y[1], i);
  atomicMin(reinterpret_cast<int*>(&y[2]), 5 - static_cast<int>(i));
  atomicOr(&y[3], 1 << i % 8);
  atomicInc(&y[4], 9);
  atomicDec(&y[5], 9);
  atomicAdd(&y[7], atomicExch(&y[6], 2));
  asm volatile("red.global.add.u32 [%0], %1;" ::"l"(&y[8]), "r"(i) : "memory");
  atomicAdd(sums, make_float4(1, 2, 3, 4));
  atomicAdd(pair, __floats2half2_rn(1, 2));
}

// Three transposes of a matrix of 8 by 8, each by another instruction.
extern "C" __global__ void matrices(const unsigned* x, unsigned* y) {
  __shared__ __align__(16) unsigned straight[32], transposed[32];
  const auto row = [](unsigned* matrix) -> uint32_t { return __cvta_generic_to_shared(&matrix[threadIdx.x % 8 * 4]); };
  const unsigned pair = x[threadIdx.x];
  unsigned loaded, moved;
  asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(row(straight)), "r"(pair) : "memory");
  asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};" ::"r"(row(transposed)), "r"(pair) : "memory");
  __syncwarp();
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(loaded) : "r"(row(straight)) : "memory");
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(pair));
  Emit(y, {transposed[threadIdx.x], loaded, moved});
}

// Y gains A B twice: in bfloat16 with A in rows and B in columns, and in float16 with each the other way.
extern "C" __global__ void fragments(const __nv_bfloat16* brains, const __half* halves, float* y) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __nv_bfloat16, row_major> a;
  fragment<matrix_b, 16, 16, 16, __nv_bfloat16, col_major> b;
  fragment<matrix_a, 16, 16, 16, __half, col_major> other_a;
  fragment<matrix_b, 16, 16, 16, __half, row_major> other_b;
  fragment<accumulator, 16, 16, 16, float> sums;
  load_matrix_sync(a, brains, 16);
  load_matrix_sync(b, brains + 256, 16);
  load_matrix_sync(other_a, halves, 32);
  load_matrix_sync(other_b, halves + 16, 32);
  load_matrix_sync(sums, y, 16, mem_row_major);
  mma_sync(sums, a, b, sums);
  mma_sync(sums, other_a, other_b, sums);
  store_matrix_sync(y, sums, 16, mem_row_major);
}

// A thread adds the element `distance` after its own to that.
extern "C" __global__ void add_neighbour(float* y, int distance) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] += y[i + distance];
}

extern "C" __global__ void write_bytes(uint8_t* y, int stride) { y[blockIdx.x * stride + threadIdx.x] = blockIdx.x; }

// The block that ends last adds up the parts of all.
extern "C" __global__ void last_block_sums(float* parts, unsigned* count, float* total) {
  parts[blockIdx.x] = blockIdx.x + 1;
  __threadfence();
  if (atomicAdd(count, 1) != gridDim.x - 1) return;
  __threadfence();
#pragma unroll 1
  for (int i = 0; i < gridDim.x; ++i) *total += parts[i];
}

// The first warp spins until the second has written.
extern "C" __global__ void spin(int* y, int* flag) {
  cuda::atomic_ref<int, cuda::thread_scope_block> is_ready(*flag);
  if (threadIdx.x == 32) {
    y[0] = 41;
    is_ready.store(1, cuda::memory_order_release);
  } else if (threadIdx.x == 0) {
    while (is_ready.load(cuda::memory_order_acquire) == 0) __nanosleep(20);
    ++y[0];
  }
}
