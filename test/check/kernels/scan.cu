#include "common.cuh"

__global__ void prefix_sum(const float* x, float* y) {
  __shared__ float row[128];
  const int t = threadIdx.x;
  row[t] = x[blockIdx.x * 128 + t];
  for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    const float earlier = t >= step ? row[t - step] : 0.0f;
    PICK(__syncthreads(), );
    row[t] += earlier;
  }
  y[blockIdx.x * 128 + t] = row[t];
}
