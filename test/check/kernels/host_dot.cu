#include "common.cuh"

__global__ void dot(const float* x, const float* y, float* total, int n) {
  __shared__ float partial[32];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float sum = block_sum(i < n ? x[i] * y[i] : 0.0f, partial);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

extern "C" void solve(const float* x, const float* y, float* total, int n) {
  PICK(cudaMemset(total, 0, sizeof(float)), );
  dot<<<(n + 255) / 256, 256>>>(x, y, total, n);
  cudaDeviceSynchronize();
}
