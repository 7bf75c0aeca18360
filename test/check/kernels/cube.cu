#include "common.cuh"

__global__ void cube(const float* x, float* y) {
  y[threadIdx.x] = PICK(powf, __powf)(x[threadIdx.x], 3.0f);
}
