#include "common.cuh"

constexpr int H = 50, W = 70, T = 16;

__global__ void convolve(const float* image, const float* weights, float* y) {
  __shared__ float tile[T + 2][T + 2];
  for (int k = threadIdx.y * T + threadIdx.x; k < (T + 2) * (T + 2); k += T * T) {
    const int r = blockIdx.y * T + k / (T + 2) - 1, c = blockIdx.x * T + k % (T + 2) - 1;
    const bool inside = r >= 0 && r < H && c >= 0 && c < PICK(W, W - 1);
    tile[k / (T + 2)][k % (T + 2)] = inside ? image[r * W + c] : 0.0f;
  }
  __syncthreads();
  const int row = blockIdx.y * T + threadIdx.y, column = blockIdx.x * T + threadIdx.x;
  if (row >= H || column >= W) return;
  float total = 0.0f;
  for (int i = 0; i < 3; ++i)
    for (int j = 0; j < 3; ++j) total += tile[threadIdx.y + i][threadIdx.x + j] * weights[3 * i + j];
  y[row * W + column] = total;
}
