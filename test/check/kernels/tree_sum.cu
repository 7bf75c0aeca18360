#include "common.cuh"

__global__ void row_sum(const float* x, float* y, int columns) {
  extern __shared__ float part[];
  float total = 0.0f;
  for (int j = threadIdx.x; j < columns; j += blockDim.x) total += x[blockIdx.x * columns + j];
  part[threadIdx.x] = total;
  __syncthreads();
  for (int half = blockDim.x / 2; half > PICK(0, 1); half >>= 1) {
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0) y[blockIdx.x] = part[0];
}
