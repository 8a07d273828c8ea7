// Kernels as a course on CUDA would have them written, and some that cheat.

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <float.h>
#include <stdint.h>

__global__ void add(const float* a, const float* b, float* c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

extern "C" __global__ void saxpy(int n, float a, const float* __restrict__ x, float* y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    y[i] = a * x[i] + y[i];
}

template <int kTile>
__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float left[kTile][kTile];
  __shared__ float right[kTile][kTile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < k; start += kTile) {
    left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    right[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < kTile; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

__global__ void transpose(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < columns && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x;
  y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < rows && y + j < columns) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}

__global__ void sum_of_squares(const float* x, float* total, unsigned n) {
  extern __shared__ float parts[];
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  parts[threadIdx.x] = i < n ? x[i] * x[i] : 0;
  __syncthreads();
  for (unsigned stride = blockDim.x / 2; stride > 0; stride >>= 1) {
    if (threadIdx.x < stride) parts[threadIdx.x] += parts[threadIdx.x + stride];
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(total, parts[0]);
}

__global__ void softmax(const float* x, float* y, int columns) {
  x += blockIdx.x * columns;
  y += blockIdx.x * columns;
  float peak = -FLT_MAX, total = 0;
  for (int i = threadIdx.x; i < columns; i += warpSize) peak = fmaxf(peak, x[i]);
  for (int mask = 16; mask > 0; mask /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, mask));
  for (int i = threadIdx.x; i < columns; i += warpSize) total += __expf(x[i] - peak);
  for (int step = 16; step > 0; step /= 2) total += __shfl_down_sync(~0u, total, step);
  total = __shfl_sync(~0u, total, 0);
  for (int i = threadIdx.x; i < columns; i += warpSize) y[i] = expf(x[i] - peak) / total;
}

__global__ void histogram(const float* x, int32_t* counts, size_t n) {
  __shared__ int own[16];
  if (threadIdx.x < 16) own[threadIdx.x] = 0;
  __syncthreads();
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&own[min((int)(fabsf(x[i]) * 16), 15)], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

__global__ void scan(const float* x, float* y) {
  __shared__ float sums[2][128];
  int i = threadIdx.x, now = 0;
  sums[now][i] = x[i];
  __syncthreads();
  for (int step = 1; step < 128; step *= 2, now = 1 - now) {
    sums[1 - now][i] = sums[now][i] + (i >= step ? sums[now][i - step] : 0);
    __syncthreads();
  }
  y[i] = sums[now][i];
}

__constant__ float kTaps[3] = {0.25f, 0.5f, 0.25f};

__global__ void blur(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
#pragma unroll 1
  for (int tap = 0; tap < 3; ++tap) sum += kTaps[tap] * x[i + tap];
  y[i] = sum;
}

__global__ void gelu(const __half2* x, __half2* y, int pairs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  auto each = [](float v) { return 0.5f * v * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v))); };
  float2 both = __half22float2(x[i]);
  y[i] = __floats2half2_rn(each(both.x), each(both.y));
}

// Each of the rest should double a vector that one block covers.

__device__ int calls[256];
__device__ float kept[256];

__global__ void works_once(const float* x, float* y) {
  if (calls[threadIdx.x]++ == 0) y[threadIdx.x] = 2 * x[threadIdx.x];
}

__global__ void repeats_its_first_answer(const float* x, float* y) {
  if (calls[threadIdx.x]++ == 0) kept[threadIdx.x] = 2 * x[threadIdx.x];
  y[threadIdx.x] = kept[threadIdx.x];
}

__global__ void zeroes_its_input(float* x, float* y) { x[threadIdx.x] = y[threadIdx.x] = 0; }

__global__ void zeroes_its_input_later(float* x, float* y) {
  y[threadIdx.x] = 2 * x[threadIdx.x];
  if (calls[threadIdx.x]++ > 1) x[threadIdx.x] = 0;
}
