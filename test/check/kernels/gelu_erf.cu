#include "common.cuh"

__global__ void gelu(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 0.5f * x[i] * (1.0f + erff(x[i] * PICK(0.70710678f, 0.7f)));
}
