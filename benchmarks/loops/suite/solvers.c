/* Factorizations, triangular solvers and dynamic programs, in the style of PolyBench. */
#include <math.h>
#include <harness.h>

void substitute_both_ways(int n, REAL MATRIX(factors, N, N, n, n), REAL VECTOR(rhs, N, n),
                          REAL VECTOR(half, N, n), REAL VECTOR(x, N, n)) {
  int r, c;
  REAL rest;
  for (r = 0; r < n; r++) {
    half[r] = rhs[r];
    for (c = 0; c < r; c++) half[r] -= factors[r][c] * half[c];
  }
  for (r = n - 1; r >= 0; r--) {
    rest = half[r];
    for (c = r + 1; c < n; c++) rest -= factors[r][c] * x[c];
    x[r] = rest / factors[r][r];
  }
}

void square_root_factor(int n, REAL MATRIX(a, N, N, n, n)) {
  int r, c, k;
  for (r = 0; r < n; r++) {
    for (c = 0; c < r; c++) {
      for (k = 0; k < c; k++) a[r][c] -= a[r][k] * a[c][k];
      a[r][c] /= a[c][c];
    }
    for (k = 0; k < r; k++) a[r][r] -= a[r][k] * a[r][k];
    a[r][r] = sqrt(a[r][r]);
  }
}

void factor_by_rows(int n, REAL MATRIX(a, N, N, n, n)) {
  int r, c, k;
  for (r = 0; r < n; r++) {
    for (c = 0; c < r; c++) {
      for (k = 0; k < c; k++) a[r][c] -= a[r][k] * a[k][c];
      a[r][c] /= a[c][c];
    }
    for (c = r; c < n; c++)
      for (k = 0; k < r; k++) a[r][c] -= a[r][k] * a[k][c];
  }
}

void eliminate_with_pivots(int n, REAL MATRIX(a, N, N, n, n)) {
  for (int k = 0; k < n; k++) {
    int pivot = k;
    for (int r = k + 1; r < n; r++)
      if (fabs(a[r][k]) > fabs(a[pivot][k])) pivot = r;
    for (int c = 0; c < n; c++) {
      REAL held = a[k][c];
      a[k][c] = a[pivot][c];
      a[pivot][c] = held;
    }
    for (int r = k + 1; r < n; r++) {
      a[r][k] /= a[k][k];
      for (int c = k + 1; c < n; c++) a[r][c] -= a[r][k] * a[k][c];
    }
  }
}

void orthogonalize(int n, int m, REAL MATRIX(a, N, M, n, m), REAL MATRIX(upper, M, M, m, m),
                   REAL MATRIX(q, N, M, n, m)) {
  int r, c, k;
  REAL squares;
  for (k = 0; k < m; k++) {
    squares = LITERAL(0);
    for (r = 0; r < n; r++) squares += a[r][k] * a[r][k];
    upper[k][k] = sqrt(squares);
    for (r = 0; r < n; r++) q[r][k] = a[r][k] / upper[k][k];
    for (c = k + 1; c < m; c++) {
      upper[k][c] = LITERAL(0);
      for (r = 0; r < n; r++) upper[k][c] += q[r][k] * a[r][c];
      for (r = 0; r < n; r++) a[r][c] = a[r][c] - q[r][k] * upper[k][c];
    }
  }
}

void predictor(int n, REAL VECTOR(lags, N, n), REAL VECTOR(taps, N, n)) {
  REAL next[N];
  REAL error = LITERAL(n), reflection, residue;
  int order, j;
  for (order = 0; order < n; order++) {
    residue = lags[order];
    for (j = 0; j < order; j++) residue += taps[j] * lags[order - 1 - j];
    reflection = -residue / error;
    for (j = 0; j < order; j++) next[j] = taps[j] + reflection * taps[order - 1 - j];
    for (j = 0; j < order; j++) taps[j] = next[j];
    taps[order] = reflection;
    error *= 1 - reflection * reflection;
  }
}

void shortest_paths(int n, int MATRIX(cost, N, N, n, n)) {
  int via, from, to;
  for (via = 0; via < n; via++)
    for (from = 0; from < n; from++)
      for (to = 0; to < n; to++) {
        int detour = cost[from][via] + cost[via][to];
        cost[from][to] = cost[from][to] < detour ? cost[from][to] : detour;
      }
}

void best_split(int n, int VECTOR(mark, N, n), int MATRIX(score, N, N, n, n)) {
  int first, last, cut;
  for (first = n - 1; first >= 0; first--)
    for (last = first + 1; last < n; last++) {
      if (first + 1 < last)
        score[first][last] = LARGER(score[first][last], score[first + 1][last - 1] + (mark[first] == mark[last]));
      for (cut = first; cut < last; cut++)
        score[first][last] = LARGER(score[first][last], score[first][cut] + score[cut + 1][last]);
    }
}
