#include "common.cuh"

__global__ void softplus(const float* x, float* y) {
  const float v = x[threadIdx.x];
  if (v > PICK(20.0f, 5.0f))
    y[threadIdx.x] = v;
  else
    y[threadIdx.x] = log1pf(expf(v));
}
