#include "common.cuh"

#include <cuda_fp16.h>

__global__ void scale_add(const __half2* x, const __half2* bias, __half2* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const __half2 b = bias[i % 32];
  const __half2 sum = __hfma2(x[i], __float2half2_rn(0.5f), PICK(b, __lowhigh2highlow(b)));
  y[i] = __hmax2(sum, __float2half2_rn(0.0f));
}
