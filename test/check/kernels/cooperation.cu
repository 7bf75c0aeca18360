// Tiles of several warps, and libcu++'s barrier. Each kernel is right for W = 0, and has a fault for W = 1.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>
namespace cg = cooperative_groups;
#define BOTH(kernel) void* kernel##s[] = {(void*)kernel<0>, (void*)kernel<1>};
#define t threadIdx.x

template <int W> __global__ void centre(const float* x, float* y) {
  auto team = cg::tiled_partition<W ? 128 : 64>(cg::this_thread_block());
  float sum = cg::reduce(team, x[t], cg::plus<float>()), top = cg::reduce(team, x[t], cg::greater<float>());
  y[t] = sum - top + team.shfl(x[t], 40);
}
template <int W> __global__ void prefix(const float* x, float* y) {
  auto team = cg::tiled_partition<64>(cg::this_thread_block());
  y[t] = W ? cg::exclusive_scan(team, x[t]) : cg::inclusive_scan(team, x[t]);
}
template <int W> __global__ void mirror(const float* x, float* y) {
  __shared__ float copy[128];
  auto team = cg::tiled_partition<W ? 32 : 64>(cg::this_thread_block());
  copy[t] = x[t];
  team.sync();
  y[t] = copy[t ^ 63];
}
template <int W> __global__ void arrive_then_wait(const float* x, float* y) {
  __shared__ float copy[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  if (t == 0) init(&ready, 128);
  __syncthreads();
  if (!W) copy[t] = x[t];
  auto token = ready.arrive();
  if (W) copy[t] = x[t];
  ready.wait(std::move(token));
  y[t] = copy[t ^ 63];
}
BOTH(centre) BOTH(prefix) BOTH(mirror) BOTH(arrive_then_wait)
