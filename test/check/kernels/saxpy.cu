#include "common.cuh"

__global__ void saxpy(int n, float a, const float* x, const float* y, float* out) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < PICK(n, n - 1); i += gridDim.x * blockDim.x)
    out[i] = a * x[i] + y[i];
}
