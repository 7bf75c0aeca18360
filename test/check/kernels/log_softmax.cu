#include "common.cuh"

constexpr int N = 200;

__global__ void log_softmax(const float* x, float* y) {
  const float* row = x + blockIdx.x * N;
  float top = -INFINITY, total = 0.0f;
  for (int j = threadIdx.x; j < N; j += 32) top = fmaxf(top, row[j]);
  top = warp_max(top);
  for (int j = threadIdx.x; j < N; j += 32) total += expf(row[j] - top);
  const float shift = logf(warp_sum(total)) + PICK(top, 0.0f);
  for (int j = threadIdx.x; j < N; j += 32) y[blockIdx.x * N + j] = row[j] - shift;
}
