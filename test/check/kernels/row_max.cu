#include "common.cuh"

__global__ void row_max(const float* x, float* y) {
  float best = -FLT_MAX;
  for (int j = threadIdx.x; j < PICK(1000, 999); j += 32)
    if (x[blockIdx.x * 1000 + j] > best) best = x[blockIdx.x * 1000 + j];
  best = warp_max(best);
  if (threadIdx.x == 0) y[blockIdx.x] = best;
}
