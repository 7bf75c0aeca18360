#include "common.cuh"

__global__ void column_sum(const float* x, float* y) {
  __shared__ float totals[16];
  if (threadIdx.x < 16) totals[threadIdx.x] = 0.0f;
  __syncthreads();
  for (int i = threadIdx.x; i < 40 * 16; i += blockDim.x) PICK(atomicAdd(&totals[i % 16], x[i]), totals[i % 16] += x[i]);
  __syncthreads();
  if (threadIdx.x < 16) y[threadIdx.x] = totals[threadIdx.x];
}
