#include "common.cuh"

#include <cuda_fp16.h>
#include <cuda_pipeline.h>

constexpr int N = 32, K = 64;

// One warp computes 16 x 8 of a @ b.T, through cp.async, ldmatrix and mma.
__global__ void matmul(const __half* a, const __half* b, float* c) {
  __shared__ alignas(16) __half left[16][16], right[8][16];
  const int t = threadIdx.x;
  float d[4] = {};
  for (int k0 = 0; k0 < K; k0 += 16) {
    __pipeline_memcpy_async(&left[t / 2][t % 2 * 8], a + (blockIdx.y * 16 + t / 2) * K + k0 + t % 2 * 8, 16);
    if (t < 16) __pipeline_memcpy_async(&right[t / 2][t % 2 * 8], b + (blockIdx.x * 8 + t / 2) * K + k0 + t % 2 * 8, 16);
    __pipeline_commit();
    __pipeline_wait_prior(PICK(0, 1));
    __syncthreads();
    unsigned p[4], q[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3])
                 : "r"(unsigned(__cvta_generic_to_shared(&left[t % 16][t / 16 * 8]))));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                 : "=r"(q[0]), "=r"(q[1])
                 : "r"(unsigned(__cvta_generic_to_shared(&right[t % 8][t / 8 % 2 * 8]))));
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) c[(blockIdx.y * 16 + t / 4 + i / 2 * 8) * N + blockIdx.x * 8 + t % 4 * 2 + i % 2] = d[i];
}
