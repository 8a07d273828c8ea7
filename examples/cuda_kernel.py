"""Checks a CUDA kernel on the emulated GPU and, if the farm has a real one, times it there."""

import tenon
from tenon import te

SOURCE = """
__global__ void row_sums(const float* x, float* y, int columns) {
  __shared__ float parts[128];
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += x[blockIdx.x * columns + i];
  parts[threadIdx.x] = sum;
  for (int half = 64; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];
  }
  if (threadIdx.x == 0) y[blockIdx.x] = parts[0];
}
"""


def row_sums(rows: int, columns: int, source: str = SOURCE) -> tenon.Module:
    x = te.placeholder((rows, columns), name="x")
    k = te.reduce_axis((0, columns))
    y = te.compute((rows,), lambda i: te.sum(x[i, k], k), name="y")
    return tenon.cuda_kernel(source, "row_sums", [x, y, columns], grid=rows, block=128)


def main() -> None:
    with tenon.connect() as client:
        print(client.compile(row_sums(5, 1000), target="cuda", emulate=True).check())
        if any(name.startswith("cuda:") for name in client.devices()):
            print(client.compile(row_sums(4096, 4096), target="cuda").bench())


if __name__ == "__main__":
    main()
