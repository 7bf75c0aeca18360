#include <mma.h>

#include "common.cuh"

using namespace nvcuda;
constexpr int N = 512;

__global__ void matmul(const half* a, const half* b, float* c) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, PICK(wmma::col_major, wmma::row_major)> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> total;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16, column = blockIdx.x * 16;
  wmma::fill_fragment(total, 0.0f);
  for (int k = 0; k < N; k += 16) {
    wmma::load_matrix_sync(left, a + row * N + k, N);
    wmma::load_matrix_sync(right, b + column * N + k, N);
    wmma::mma_sync(total, left, right, total);
  }
  for (int i = 0; i < total.num_elements; ++i) total.x[i] = fmaxf(total.x[i], 0.0f);
  wmma::store_matrix_sync(c + row * N + column, total, N, wmma::mem_row_major);
}
