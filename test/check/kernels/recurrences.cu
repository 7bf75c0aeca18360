// Recurrences that need an invariant. Each kernel is right for W = 0, and has a fault for W = 1.
#define BOTH(kernel) void* kernel##s[] = {(void*)kernel<0>, (void*)kernel<1>};
#define t threadIdx.x
#define OTHER(value) __shfl_xor_sync(~0u, value, o)

template <int W> __global__ void by_ternary(const float* x, float* y) {
  float top = -3.402823466e38f, mass = 0;
  for (int i = 0; i < 64; i++) {
    float v = x[i];
    mass = v > top ? mass * __expf(top - v) + 1 : mass + __expf((W && i == 40 ? 2 : 1) * (v - top));
    top = fmaxf(top, v);
  }
  if (t == 0) *y = top + __logf(mass);
}
template <int W> __global__ void by_distance(const float* x, float* y) {
  float top = x[t], mass = 1;
  for (int o = 32; o; o /= 2) {
    float other = o == 32 ? x[t + 32] : OTHER(top), more = o == 32 ? 1 : OTHER(mass), less = __expf(-fabsf(top - other));
    mass = top >= other ? mass + more * less : (W ? mass : mass * less) + more;
    top = fmaxf(top, other);
  }
  if (t == 0) *y = top + __logf(mass);
}
// It goes wrong only where a value ties with the maximum.
template <int W> __global__ void at_a_tie(const float* x, float* y) {
  float top = x[0], mass = 1;
  for (int i = 1; i < 64; i++) {
    if (x[i] > top) mass = mass * __expf(top - x[i]) + 1, top = x[i];
    else if (!W || x[i] < top) mass += __expf(x[i] - top);
  }
  if (t == 0) *y = top + __logf(mass);
}

template <int W> __global__ void by_reciprocal(const float* x, float* y) {
  float mean = 0, m2 = 0;
  for (int i = 0; i < 64; i++) {
    float v = x[i] + x[i] * x[i], delta = v - mean;
    mean += delta * (1.f / (i + 1 + (W && i == 50)));
    m2 += delta * (v - mean);
  }
  if (t == 0) *y = m2 / 63;
}
template <int W> __global__ void by_pairs(const float* x, float* y) {
  float n = 2, mean = (x[t] + x[t + 32]) / 2, m2 = (x[t] - x[t + 32]) * (x[t] - x[t + 32]) / 2;
  for (int o = 16; o; o /= 2, n *= 2) {
    float delta = OTHER(mean) - mean;
    m2 += OTHER(m2) + delta * delta * (W && o == 4 ? n : n / 2);
    mean += delta / 2;
  }
  if (t == 0) *y = m2 / 63;
}
template <int W> __global__ void covariance(const float* x, float* y) {
  float a = 0, b = 0, c = 0;
  for (int i = 0; i < 32; i++) {
    float delta = x[i] - a, before = b;
    a += delta / (i + 1), b += (x[i + 32] - b) / (i + 1);
    c += delta * (x[i + 32] - (W ? before : b));
  }
  if (t == 0) *y = c;
}

template <int W> __global__ void first_greatest(const float* x, long long* y) {
  float best = x[t];
  int at = t;
  if (x[t + 32] > best) best = x[t + 32], at = t + 32;
  for (int o = 16; o; o /= 2) {
    float other = OTHER(best);
    int there = OTHER(at);
    if (other > best || (other == best && (W ? there > at : there < at))) best = other, at = there;
  }
  if (t == 0) *y = at;
}
BOTH(by_ternary) BOTH(by_distance) BOTH(at_a_tie) BOTH(by_reciprocal) BOTH(by_pairs) BOTH(covariance) BOTH(first_greatest)
