#include "common.cuh"

constexpr int N = 512;

__global__ void softmax(const float* x, float* y) {
  const float* row = x + blockIdx.x * N;
  float top = -INFINITY, total = 0.0f;
  for (int j = threadIdx.x; j < N; j += 32) {
    const float next = fmaxf(top, row[j]);
    total = total * __expf(top - next) + __expf(row[j] - next);
    top = next;
  }
  const float best = warp_max(top);
  total = warp_sum(total * PICK(__expf(top - best), 1.0f));
  for (int j = threadIdx.x; j < N; j += 32) y[blockIdx.x * N + j] = __expf(row[j] - best) / total;
}
