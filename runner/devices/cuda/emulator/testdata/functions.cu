// Programs with calls, variables and line information. The `generate` script makes functions.ptx of them.
// functions_test.cc knows their lines.

#include <cassert>
#include <cstdio>

struct Pair {
  float sum;
  short count;
};

__constant__ float weights[] = {0.5, 1.5, 2.5, 3.5};
__device__ int launches = 10;
__device__ int* counter = &launches;

__device__ __noinline__ float Weigh(const float* x, int i) {
  if (i % 2 == 0) return 0;
  return weights[i % 4] * __ldg(x + i);
}

__device__ __noinline__ Pair Add(Pair pair, const float* x, int i) {
  return {pair.sum + Weigh(x, i), static_cast<short>(pair.count + 1)};
}

extern "C" __global__ void calls(const float* x, float* y) {
  const Pair pair = Add(Add({100, 0}, x, threadIdx.x), x, threadIdx.x + 1);
  y[threadIdx.x] = pair.sum * pair.count;
}

extern "C" __global__ void count_launches(int* y) { *y = ++*counter; }

extern "C" __global__ void asserts(int limit) {
  printf("thread %d\n", threadIdx.x);
  assert(threadIdx.x < limit);
}
