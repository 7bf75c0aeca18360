#include "common.cuh"

#include <torch/extension.h>

__global__ void row_squares(const float* x, torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> out, int n) {
  float total = 0.0f;
  for (int j = threadIdx.x; j < n; j += 32) total += x[blockIdx.x * n + j] * x[blockIdx.x * n + j];
  atomicAdd(&out[blockIdx.x][0], total);
}

torch::Tensor column_norms_cuda(const torch::Tensor& x) {
  auto columns = PICK(x.transpose(0, 1).contiguous(), x.transpose(0, 1));
  auto out = torch::zeros({columns.size(0), 1}, x.options());
  row_squares<<<columns.size(0), 32>>>(
      columns.data_ptr<float>(), out.packed_accessor32<float, 2, torch::RestrictPtrTraits>(), columns.size(1));
  return torch::sqrt(out.view({-1}) + 1e-3) * 2;
}
