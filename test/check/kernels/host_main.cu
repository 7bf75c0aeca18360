#include "common.cuh"

#include <cstdio>
#include <vector>

__global__ void squares(const float* x, float* partial) {
  __shared__ float scratch[32];
  const float v = x[blockIdx.x * blockDim.x + threadIdx.x];
  const float sum = block_sum(v * v, scratch);
  if (threadIdx.x == 0) partial[blockIdx.x] = sum;
}

__global__ void normalize(float* x, const float* partial, int parts) {
  float total = 0.0f;
  for (int part = 0; part < parts; ++part) total += partial[part];
  x[blockIdx.x * blockDim.x + threadIdx.x] /= sqrtf(total);
}

int main() {
  const int n = 1024;
  std::vector<float> host(n, 1.0f);
  float *x, *partial;
  cudaMalloc(&x, n * sizeof(float));
  cudaMalloc(&partial, 8 * sizeof(float));
  cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  squares<<<8, 128>>>(x, partial);
  normalize<<<4, 256>>>(x, partial, PICK(8, 4));
  cudaMemcpy(host.data(), x, n * sizeof(float), cudaMemcpyDeviceToHost);
  std::printf("%f\n", host[0]);
}
