#include "common.cuh"

#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>

template <typename scalar_t>
__global__ void elu_kernel(const scalar_t* x, scalar_t* y, float alpha, int64_t n) {
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] > 0 ? x[i] : scalar_t(alpha * (expf(x[i]) - 1.0f));
}

torch::Tensor forward(torch::Tensor x, double alpha) {
  TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be a contiguous CUDA tensor");
  auto y = torch::empty_like(x);
  const int blocks = (x.numel() + PICK(255, 0)) / 256;
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "elu", ([&] {
    elu_kernel<scalar_t><<<blocks, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), alpha, x.numel());
  }));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward, "ELU"); }
