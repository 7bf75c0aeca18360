// Integer data, and addresses that depend on data. Each kernel is right for W = 0, and has a fault for W = 1.
#include <cstdint>
#include <type_traits>
#define BOTH(kernel) void* kernel##s[] = {(void*)kernel<0>, (void*)kernel<1>};
#define t threadIdx.x

template <int W> __global__ void polynomial(const int* a, const int* b, int* y) { y[t] = (a[t] + b[t]) * (a[t] - b[t]) + (7 + W) * a[t]; }
template <int W> __global__ void large_factor(const int* a, int* y) { y[t] = a[t] * (2000000001 - W); }
template <int W> __global__ void wide_sum(const int* a, int64_t* y) {
  std::conditional_t<W, int, int64_t> sum = a[t];
  for (int o = 16; o; o /= 2) sum += __shfl_xor_sync(~0u, sum, o);
  if (t == 0) *y = sum;
}
template <int W> __global__ void nibbles(const int* a, float* y) { y[t] = ((a[t] >> 4) & (W ? 7 : 15)) - 8; }
template <int W> __global__ void halve(const int* a, int* y) { y[t] = W ? (unsigned)a[t] >> 1 : a[t] >> 1; }
template <int W> __global__ void exclusive_or(const int* a, const int* b, int* y) { y[t] = W ? b[t] | a[t] : b[t] ^ a[t]; }
template <int W> __global__ void positive(const float* x, bool* y) { y[t] = W ? x[t] >= 0 : x[t] > 0; }
template <int W> __global__ void to_integer(const float* x, int* y) { y[t] = W ? __float2int_rd(x[t]) : (int)x[t]; }
template <int W> __global__ void count_above(const float* x, int* y) {
  int count = 0;
  for (int i = W; i < 32; i++) if (x[i] > 0) count++;
  if (t == 0) *y = count;
}

template <int W> __global__ void rows(const float* table, const int64_t* ids, float* y) {
  y[blockIdx.x * 32 + t] = table[(int)ids[blockIdx.x] * 32 + (t ^ W)];
}
template <int W> __global__ void last_row(const float* table, const int* ids, float* y) { y[t] = table[ids[t] + W * (t == 31)]; }
template <int W> __global__ void clamped(const float* table, const int* ids, float* y) { y[t] = table[min(max(ids[t], 0), 9 + W)]; }
template <int W> __global__ void guarded(const float* table, const int* ids, float* y) {
  int at = ids[t];
  y[t] = at >= -W && at < 10 ? table[at] : 0;
}
template <int W> __global__ void staged(const float* table, const int* ids, float* y) {
  __shared__ float copy[32];
  copy[t] = 2 * table[t];
  if (!W) __syncthreads();
  y[t] = copy[ids[t]];
}
template <int W> __global__ void mark(const int* ids, float* y) {
  for (int i = 0; i < 6; i++) y[t * 6 + i] = 0;
  y[t * 6 + (W ? 5 - ids[t] : ids[t])] = 1;
}
template <int W> __global__ void add_to_bins(const float* x, const int64_t* ids, float* y) {
  if (t < 5) y[t] = 0;
  __syncthreads();
  if (W) y[ids[t]] += x[t];
  else atomicAdd(y + ids[t], x[t]);
}
template <int W> __global__ void running_product(const float* x, float* y) {
  float v = x[t];
  for (int o = 1; o < 32; o *= 2) {
    float left = __shfl_up_sync(~0u, v, o);
    if (t >= o + W) v *= left;
  }
  y[t] = v;
}
BOTH(polynomial) BOTH(large_factor) BOTH(wide_sum) BOTH(nibbles) BOTH(halve) BOTH(exclusive_or) BOTH(positive)
BOTH(to_integer) BOTH(count_above) BOTH(rows) BOTH(clamped) BOTH(guarded) BOTH(staged) BOTH(mark) BOTH(add_to_bins)
BOTH(running_product) BOTH(last_row)
