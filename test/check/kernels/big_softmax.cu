#include "common.cuh"

constexpr int N = 4096;

__global__ void softmax(const float* x, float* y) {
  __shared__ float tops[8], partial[8];
  const float* row = x + size_t(blockIdx.x) * N;
  float* out = y + size_t(blockIdx.x) * N;
  float top = -INFINITY, total = 0.0f;
  for (int j = threadIdx.x; j < N; j += 256) top = fmaxf(top, row[j]);
  top = warp_max(top);
  if (threadIdx.x % 32 == 0) tops[threadIdx.x / 32] = top;
  __syncthreads();
  for (int w = 0; w < 8; ++w) top = fmaxf(top, tops[w]);
  for (int j = threadIdx.x; j < N; j += 256) {
    out[j] = expf(row[j] - top);
    if (PICK(true, j != N - 1 || blockIdx.x != 2345)) total += out[j];
  }
  total = block_sum(total, partial);
  for (int j = threadIdx.x; j < N; j += 256) out[j] /= total;
}
