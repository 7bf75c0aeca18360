#include "common.cuh"

#include <cuda_bf16.h>

constexpr int N = 1024;

__global__ void rmsnorm(const __nv_bfloat16* x, const __nv_bfloat16* gain, __nv_bfloat16* y) {
  __shared__ float partial[32];
  const int first = blockIdx.x * N + threadIdx.x * 8;
  alignas(16) __nv_bfloat16 v[8];
  *reinterpret_cast<uint4*>(v) = *reinterpret_cast<const uint4*>(x + first);
  float squares = 0.0f;
  for (int k = 0; k < 8; ++k) squares += __bfloat162float(v[k]) * __bfloat162float(v[k]);
  const float scale = rsqrtf(block_sum(squares, partial) / N + PICK(1e-6f, 1e-5f));
  for (int k = 0; k < 8; ++k)
    v[k] = __float2bfloat16(__bfloat162float(v[k]) * scale * __bfloat162float(gain[threadIdx.x * 8 + k]));
  *reinterpret_cast<uint4*>(y + first) = *reinterpret_cast<uint4*>(v);
}
