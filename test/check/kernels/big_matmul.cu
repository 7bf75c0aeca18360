#include "common.cuh"

constexpr int N = 4096, T = 32;

__global__ void matmul(const float* a, const float* b, float* c) {
  __shared__ float left[T][T], right[T][T];
  const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * T + ty, column = blockIdx.x * T + tx;
  float total = 0.0f;
  for (int k0 = 0; k0 < PICK(N, N - T); k0 += T) {
    left[ty][tx] = a[row * N + k0 + tx];
    right[ty][tx] = b[(k0 + ty) * N + column];
    __syncthreads();
    for (int k = 0; k < T; ++k) total += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  c[row * N + column] = total;
}
