#include "common.cuh"

#include <torch/extension.h>

__global__ void bias_relu(float* y, const float* bias, int columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * columns + column;
  y[i] = fmaxf(y[i] + bias[column], 0.0f);
}

torch::Tensor forward(torch::Tensor x, torch::Tensor weight, torch::Tensor bias) {
  auto y = torch::matmul(x, PICK(weight.t(), weight));
  bias_relu<<<dim3(y.size(1) / 256, y.size(0)), 256>>>(y.data_ptr<float>(), bias.data_ptr<float>(), y.size(1));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward); }
