#include "common.cuh"

constexpr int ROWS = 4099, COLUMNS = 4000;

__global__ void bias_sigmoid(const float* x, const float* bias, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < ROWS * COLUMNS + PICK(0, 1)) y[i] = 1.0f / (1.0f + expf(-(x[i] + bias[i % COLUMNS])));
}
