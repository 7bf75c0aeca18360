#include "common.cuh"

__global__ void gelu(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float v = x[i];
  y[i] = 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + PICK(0.044715f, 0.44715f) * v * v * v)));
}
