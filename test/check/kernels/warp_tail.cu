#include "common.cuh"

__global__ void row_sum(const float* x, float* y) {
  __shared__ volatile float part[64];
  const int t = threadIdx.x;
  part[t] = x[blockIdx.x * 64 + t];
  __syncthreads();
  if (t >= 32) return;
  for (int half = 32; half > 0; half >>= 1) {
    if (t < half) part[t] = part[t] + part[t + half];
    PICK(__syncwarp(), );
  }
  if (t == 0) y[blockIdx.x] = part[0];
}
