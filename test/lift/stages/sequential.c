/* Loops that stay sequential around lifted code. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

// given: a=positive(n), r=positive(n)
void newton_steps(const float *a, float *r, int n, int steps) {
  for (int t = 0; t < steps; t++)
    for (int i = 0; i < n; i++) r[i] = 0.5f * (r[i] + a[i] / r[i]);
}

// given:
void swapped_buffers(float *x, float *y, int n, int steps) {
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++) y[i] = 0.5f * (x[i - 1] + x[i + 1]);
    float *held = x;
    x = y;
    y = held;
  }
}

// given:
int halve_until_small(float *x, int n) {
  int rounds = 0;
  float size;
  do {
    size = 0;
    for (int i = 0; i < n; i++) size += fabsf(x[i] /= 2);
    rounds++;
  } while (size > 0.01f);
  return rounds;
}

// given: a=n*n
float power_iteration(const float *a, float *x, int n, unsigned steps) {
  float *y = malloc(n * sizeof(float)), size = -1;
  for (unsigned t = 0; t < steps; t++) {
    size = 1;
    for (int r = 0; r < n; r++) {
      y[r] = 0;
      for (int c = 0; c < n; c++) y[r] += a[r * n + c] * x[c];
      size += y[r] * y[r];
    }
    if (size > 40) return -size;
    for (int r = 0; r < n; r++) x[r] = y[r] / sqrtf(size);
  }
  free(y);
  return size;
}

// given: starts=below(n + 1, k + 1), columns=below(k, m), entries=k, x=m, least=1
void sparse_rows(const int *starts, const int *columns, const float *entries, const float *x, float *y, int n) {
  for (int r = 0; r < n; r++) {
    y[r] = 0;
    for (int e = starts[r]; e < starts[r + 1]; e++) y[r] += entries[e] * x[columns[e]];
  }
}

static int collatz(int value) {
  int steps = 0;
  for (; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
  return steps;
}

// given:
void scaled_by_a_call(float *x, int n, int seed) {
  int scale = collatz(seed);
  for (int i = 0; i < n; i++) x[i] *= scale;
}

// given: x=m*n, y=m*n
void filter_each_row(const float *x, float *y, int m, int n) {
  for (int r = 0; r < m; r++) {
    const float *row = x + r * n;
    float last = 0, before = 0;
    for (int c = 0; c < n; c++) {
      float next = row[c] + 0.5f * last - 0.25f * before;
      before = last;
      y[r * n + c] = last = next;
    }
  }
}

// given: u=m*n
void rows_that_depend(float *u, int m, int n) {
  for (int c = 0; c < n && m > 0; c++) u[c] = 1;
  for (int r = 1; r < m; r++)
    for (int c = 1; c < n - 1; c++) u[r * n + c] = 0.5f * u[r * n + c - 1] + u[(r - 1) * n + c + 1];
}

// given: cost=between(n*n, -1, 30)
void detours(int *cost, int n) {
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++)
        if (cost[i * n + k] + cost[k * n + j] < cost[i * n + j]) cost[i * n + j] = cost[i * n + k] + cost[k * n + j];
}

// given:
float branch_on_data(float *x, float *y, int n, int steps) {
  float bias = 0;
  if (n < 2) return 5;
  for (size_t t = steps; t-- > 0;) {
    float total = 0;
    for (int i = 0; i < n; i++) total += x[i];
    if (total > 0.3f) {
      for (int i = 0; i < n; i++) x[i] -= 0.5f + y[n - 1 - i] * y[i];
      bias += total;
    } else {
      memmove(y, y + 1, (n - 1) * sizeof *y);
      x[t % n] += 2;
    }
  }
  return bias;
}

// given:
void sort_by_selection(float *x, int n) {
  for (int i = 0; i < n - 1; i++) {
    int least = i;
    for (int j = i + 1; j < n; j++)
      if (x[j] < x[least]) least = j;
    float held = x[i];
    x[i] = x[least];
    x[least] = held;
  }
}

// given: worth=between(n, 0, 9), weight=between(n, 1, 4)
int knapsack(const int *worth, const int *weight, int n, int room) {
  int best[room + 1];
  memset(best, 0, sizeof best);
  for (int item = 0; item < n; item++)
    for (int left = room; left >= weight[item]; left--)
      if (best[left - weight[item]] + worth[item] > best[left]) best[left] = best[left - weight[item]] + worth[item];
  return best[room];
}

// given: x=n, at=below(n, n), least=1
void histogram_rounds(float *x, const int *at, int n, int steps) {
  for (int t = 0; t < steps; t++) {
    float sums[n];
    for (int i = 0; i < n; i++) sums[i] = 0;
    for (int i = 0; i < n; i++) sums[at[i]] += x[i];
    for (int i = 0; i < n; i++) x[i] = tanhf(sums[i] + x[i]);
  }
}
