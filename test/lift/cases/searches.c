/* Positions of extremes, searches that exit early, and prefix sums. */
#include <math.h>

// given:
int first_negative(const float *x, int n) {
  for (int i = 0; i < n; i++)
    if (x[i] < 0) return i;
  return -1;
}

// given:
float sum_until_large(const float *x, int n) {
  float total = 0;
  for (int i = 0; i < n; i++) {
    float size = x[i] * x[i];
    if (size > 2) break;
    total += x[i];
  }
  return total;
}

// given:
int copy_until_zero(const int *x, int *y, int n) {
  int i = 0;
  while (i < n && x[i] != 0) {
    y[i] = x[i];
    i++;
  }
  return i;
}

// given:
int two_exits(const float *x, float *y, int n) {
  for (int i = n - 1; i >= 0; i--) {
    if (x[i] == 0) break;
    y[i] += 1;
    if (x[i] > 1.5f) return -i;
    y[i] *= x[i];
  }
  return 99;
}

// given: x=m*n, first=m, sum=m
void search_each_row(const float *x, int *first, float *sum, int m, int n) {
  for (int r = 0; r < m; r++) {
    int c;
    float total = 0;
    for (c = 0; c < n; c++) {
      if (x[r * n + c] > 1) break;
      total += x[r * n + c];
    }
    first[r] = c;
    sum[r] = total;
  }
}

// given: x=m*n
int search_a_matrix(const int *x, int m, int n) {
  for (int r = 0; r < m; r++)
    for (int c = 0; c < n; c++)
      if (x[r * n + c] == 0) return 100 * r + c;
  return -1;
}

// given: weights=positive(n)
int draw(const float *weights, int n, float coin) {
  float so_far = 0;
  for (int i = 0; i < n; i++) {
    so_far += weights[i];
    if (10 * coin < so_far) return i;
  }
  return n - 1;
}

// given:
int all_sorted(const int *x, int n) {
  for (int i = 1; i < n; i++)
    if (x[i - 1] > x[i]) return 0;
  return 1;
}

// given: least=1
int first_greatest(const float *x, int n) {
  int at = 0;
  for (int i = 1; i < n; i++)
    if (x[i] > x[at]) at = i;
  return at;
}

// given: x=between(n, -2, 2)
int last_least(const int *x, int n) {
  int at = -1, least = 1;
  for (int i = 0; i < n; i++)
    if (x[i] <= least) {
      least = x[i];
      at = i;
    }
  return 10 * at + least;
}

// given:
float partner_of_best(const float *x, const float *y, int n) {
  float best = -INFINITY, partner = 7;
  for (int i = 0; i < n; i++)
    if (y[i] != 0 && x[i] >= best) {
      best = x[i];
      partner = y[i];
    }
  return partner;
}

// given: points=m*k, centres=n*k, labels=m
void nearest_centres(const float *points, const float *centres, int *labels, int m, int n, int k) {
  for (int p = 0; p < m; p++) {
    float best = 1e30f;
    for (int c = 0; c < n; c++) {
      float distance = 0;
      for (int d = 0; d < k; d++) distance += fabsf(points[p * k + d] - centres[c * k + d]);
      if (distance < best) {
        best = distance;
        labels[p] = c;
      }
    }
  }
}

// given:
void running_total(const float *x, float *y, int n) {
  float total = 1;
  for (int i = 0; i < n; i++) {
    total += x[i];
    y[i] = total;
  }
}

// given:
void totals_in_place(int *x, int n) {
  for (int i = 1; i < n; i++) x[i] += x[i - 1];
}

// given: x=m*n, y=m*n
void totals_down_columns(const float *x, float *y, int m, int n) {
  for (int r = 1; r < m; r++)
    for (int c = 0; c < n; c++) y[r * n + c] = y[(r - 1) * n + c] + x[r * n + c];
}

// given: counts=between(n, 0, 9)
int offsets_of(const int *counts, int *offsets, int n) {
  int next = 0;
  for (int i = 0; i < n; i++) {
    offsets[i] = next;
    next += counts[i];
  }
  return next;
}

// given:
void set_then_added(const float *w, float *f, int n) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < i; j++) f[j] += w[i] * w[j];
    f[i] = w[i];
  }
}

// given:
void either_array(float *x, float *y, int n) {
  for (int i = 0; i < n; i++) {
    float *chosen = i % 3 ? x : y;
    chosen[i] *= 2;
  }
}
