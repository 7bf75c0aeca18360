/* Dense linear algebra and statistics, in the style of PolyBench. */
#include <math.h>
#include <harness.h>

void scaled_product(int n, int m, REAL gain, REAL keep, REAL MATRIX(out, N, N, n, n),
                    REAL MATRIX(left, N, M, n, m), REAL MATRIX(right, M, N, m, n)) {
  int r, c, k;
#pragma scop
  for (r = 0; r < n; r++) {
    for (c = 0; c < n; c++) out[r][c] *= keep;
    for (k = 0; k < m; k++)
      for (c = 0; c < n; c++) out[r][c] += gain * left[r][k] * right[k][c];
  }
#pragma endscop
}

void chain_product(int n, int m, REAL MATRIX(mid, N, N, n, n), REAL MATRIX(a, N, M, n, m),
                   REAL MATRIX(b, M, N, m, n), REAL MATRIX(c, N, M, n, m), REAL MATRIX(out, N, M, n, m)) {
  int r, s, k;
  for (r = 0; r < n; r++)
    for (s = 0; s < n; s++) {
      mid[r][s] = LITERAL(0);
      for (k = 0; k < m; ++k) mid[r][s] += a[r][k] * b[k][s];
    }
  for (r = 0; r < n; r++)
    for (s = 0; s < m; s++) {
      out[r][s] = LITERAL(0);
      for (k = 0; k < n; ++k) out[r][s] += mid[r][k] * c[k][s];
    }
}

void normal_equations(int n, int m, REAL MATRIX(a, N, M, n, m), REAL VECTOR(x, M, m), REAL VECTOR(y, M, m),
                      REAL VECTOR(image, N, n)) {
  int r, c;
  for (c = 0; c < m; c++) y[c] = 0;
  for (r = 0; r < n; r++) {
    image[r] = LITERAL(0);
    for (c = 0; c < m; c++) image[r] = image[r] + a[r][c] * x[c];
    for (c = 0; c < m; c++) y[c] = y[c] + a[r][c] * image[r];
  }
}

void update_and_apply(int n, REAL gain, REAL MATRIX(a, N, N, n, n), REAL VECTOR(u, N, n), REAL VECTOR(v, N, n),
                      REAL VECTOR(x, N, n), REAL VECTOR(y, N, n)) {
  int r, c;
  for (r = 0; r < n; r++)
    for (c = 0; c < n; c++) a[r][c] = a[r][c] + u[r] * v[c];
  for (r = 0; r < n; r++)
    for (c = 0; c < n; c++) x[r] = x[r] + gain * a[c][r] * u[c];
  for (r = 0; r < n; r++)
    for (c = 0; c < n; c++) y[r] = y[r] + a[r][c] * x[c];
}

void lower_gram(int n, int m, REAL keep, REAL MATRIX(out, N, N, n, n), REAL MATRIX(a, N, M, n, m)) {
  int r, c, k;
  for (r = 0; r < n; r++) {
    for (c = 0; c <= r; c++) out[r][c] *= keep;
    for (k = 0; k < m; k++)
      for (c = 0; c <= r; c++) out[r][c] += a[r][k] * a[c][k];
  }
}

void symmetric_product(int n, int m, REAL keep, REAL MATRIX(out, N, M, n, m), REAL MATRIX(lower, N, N, n, n),
                       REAL MATRIX(b, N, M, n, m)) {
  int r, c, k;
  REAL below;
  for (r = 0; r < n; r++)
    for (c = 0; c < m; c++) {
      below = 0;
      for (k = 0; k < r; k++) {
        out[k][c] += b[r][c] * lower[r][k];
        below += b[k][c] * lower[r][k];
      }
      out[r][c] = keep * out[r][c] + b[r][c] * lower[r][r] + below;
    }
}

void triangular_product(int n, int m, REAL gain, REAL MATRIX(t, N, N, n, n), REAL MATRIX(b, N, M, n, m)) {
  int r, c, k;
  for (r = 0; r < n; r++)
    for (c = 0; c < m; c++) {
      for (k = r + 1; k < n; k++) b[r][c] += t[k][r] * b[k][c];
      b[r][c] = gain * b[r][c];
    }
}

void change_basis(int side, REAL CUBE(field, SIDE, side), REAL MATRIX(basis, SIDE, SIDE, side, side),
                  REAL VECTOR(line, SIDE, side)) {
  int a, b, p, s;
  for (a = 0; a < side; a++)
    for (b = 0; b < side; b++) {
      for (p = 0; p < side; p++) {
        line[p] = LITERAL(0);
        for (s = 0; s < side; s++) line[p] += field[a][b][s] * basis[s][p];
      }
      for (p = 0; p < side; p++) field[a][b][p] = line[p];
    }
}

void pearson(int n, int m, REAL MATRIX(samples, N, M, n, m), REAL MATRIX(out, M, M, m, m),
             REAL VECTOR(centre, M, m), REAL VECTOR(spread, M, m)) {
  int r, c, d;
  for (c = 0; c < m; c++) {
    centre[c] = LITERAL(0);
    for (r = 0; r < n; r++) centre[c] += samples[r][c];
    centre[c] /= n;
  }
  for (c = 0; c < m; c++) {
    spread[c] = LITERAL(0);
    for (r = 0; r < n; r++) spread[c] += (samples[r][c] - centre[c]) * (samples[r][c] - centre[c]);
    spread[c] = sqrt(spread[c]);
    spread[c] = spread[c] <= LITERAL(0.01) ? LITERAL(1) : spread[c];
  }
  for (r = 0; r < n; r++)
    for (c = 0; c < m; c++) {
      samples[r][c] -= centre[c];
      samples[r][c] /= spread[c];
    }
  for (c = 0; c < m; c++) {
    out[c][c] = LITERAL(1);
    for (d = c + 1; d < m; d++) {
      out[c][d] = LITERAL(0);
      for (r = 0; r < n; r++) out[c][d] += samples[r][c] * samples[r][d];
      out[d][c] = out[c][d];
    }
  }
}

void banded_apply(int n, REAL MATRIX(a, N, N, n, n), REAL VECTOR(x, N, n), REAL VECTOR(y, N, n)) {
  for (int r = 0; r < n; r++) {
    REAL total = 0;
    for (int c = LARGER(r - 8, 0); c <= r + 8 && c < n; c++) total += a[r][c] * x[c];
    y[r] = total;
  }
}
