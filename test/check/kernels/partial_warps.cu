#include "common.cuh"

__global__ void row_mean(const float* x, float* y) {
  __shared__ float part[32];
  const int t = threadIdx.x;
  const float v = warp_sum(x[blockIdx.x * 128 + t]);
  if (t % 32 == 0) part[t / 32] = v;
  __syncthreads();
  if (t < 32) {
    const float total = warp_sum(PICK(t < 4, true) ? part[t] : 0.0f);
    if (t == 0) y[blockIdx.x] = total / 128;
  }
}
