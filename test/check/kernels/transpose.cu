#include "common.cuh"

constexpr int N = 4096;

__global__ void transpose(const float* x, float* y) {
  __shared__ float tile[32][33];
  for (int j = threadIdx.y; j < 32; j += 8) tile[j][threadIdx.x] = x[(blockIdx.y * 32 + j) * N + blockIdx.x * 32 + threadIdx.x];
  __syncthreads();
  const int row = PICK(blockIdx.x, blockIdx.y) * 32, column = PICK(blockIdx.y, blockIdx.x) * 32;
  for (int j = threadIdx.y; j < 32; j += 8) y[(row + j) * N + column + threadIdx.x] = tile[threadIdx.x][j];
}
