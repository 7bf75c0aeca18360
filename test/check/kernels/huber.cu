#include "common.cuh"

__global__ void huber(const float* x, const float* target, float* y) {
  const float d = fabsf(x[threadIdx.x] - target[threadIdx.x]);
  const float inner = fminf(d, 1.0f);
  y[threadIdx.x] = 0.5f * inner * inner + PICK(d - inner, d - 1.0f);
}
