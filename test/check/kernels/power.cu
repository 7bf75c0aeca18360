#include "common.cuh"

__global__ void power(const float* x, const float* p, float* y) {
  const int i = threadIdx.x;
  y[i] = PICK(powf(x[i], p[i]), powf(p[i], x[i]));
}
