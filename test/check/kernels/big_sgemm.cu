#include "common.cuh"

constexpr int N = 4096, T = 128, K = 8;

__global__ void sgemm(const float* a, const float* b, float* c) {
  __shared__ float4 left[K][T / 4], right[K][T / 4];
  const int t = threadIdx.x, tx = t % 16, ty = t / 16;
  a += blockIdx.y * T * N, b += blockIdx.x * T, c += blockIdx.y * T * N + blockIdx.x * T;
  float total[8][8] = {};
  for (int k0 = 0; k0 < N; k0 += K) {
    const float4 piece = *reinterpret_cast<const float4*>(a + t / 2 * N + k0 + t % 2 * 4);
    const float parts[4] = {piece.x, piece.y, piece.z, piece.w};
    for (int i = 0; i < 4; ++i) reinterpret_cast<float*>(left[t % 2 * 4 + i])[t / 2] = parts[i];
    right[t / 32][t % 32] = *reinterpret_cast<const float4*>(b + (k0 + t / 32) * N + t % 32 * 4);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < K; ++k) {
      const float4 p = left[k][2 * ty], q = left[k][2 * ty + 1], r = right[k][2 * tx], s = right[k][2 * tx + 1];
      const float u[8] = {p.x, p.y, p.z, p.w, q.x, q.y, q.z, q.w}, v[8] = {r.x, r.y, r.z, r.w, s.x, s.y, s.z, s.w};
      for (int i = 0; i < 8; ++i)
        for (int j = 0; j < 8; ++j) total[i][j] += u[i] * v[j];
    }
    PICK(__syncthreads(), );
  }
  for (int i = 0; i < 8; ++i)
    for (int j = 0; j < 8; ++j) c[(8 * ty + i) * N + 8 * tx + j] = total[i][j];
}
