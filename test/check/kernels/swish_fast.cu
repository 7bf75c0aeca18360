#include "common.cuh"

__global__ void swish(const float4* x, float4* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  auto f = [](float v) { return __fdividef(v, 1.0f + __expf(-v)); };
  const float4 v = x[i];
  y[i] = make_float4(f(v.x), f(v.y), f(PICK(v.z, v.y)), f(v.w));
}
