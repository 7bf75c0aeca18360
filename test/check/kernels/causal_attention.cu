#include "common.cuh"

constexpr int N = 64, D = 16;

__global__ void attention(const float* q, const float* k, const float* v, float* y) {
  const int head = blockIdx.x * N * D, i = threadIdx.x;
  float top = -INFINITY, total = 0.0f, out[D] = {};
  for (int j = 0; j <= PICK(i, min(i + 1, N - 1)); ++j) {
    float score = 0.0f;
    for (int d = 0; d < D; ++d) score += q[head + i * D + d] * k[head + j * D + d];
    score *= 0.25f;
    const float next = fmaxf(top, score), repair = expf(top - next), weight = expf(score - next);
    total = total * repair + weight;
    for (int d = 0; d < D; ++d) out[d] = out[d] * repair + weight * v[head + j * D + d];
    top = next;
  }
  for (int d = 0; d < D; ++d) y[head + i * D + d] = out[d] / total;
}
