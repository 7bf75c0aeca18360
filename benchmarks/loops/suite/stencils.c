/* Time loops, sweeps and filters, in the style of PolyBench. */
#include <math.h>
#include <harness.h>

void smooth_line(int steps, int n, REAL VECTOR(now, N, n), REAL VECTOR(next, N, n)) {
  int t, x;
  for (t = 0; t < steps; t++) {
    for (x = 1; x < n - 1; x++) next[x] = LITERAL(0.25) * (now[x - 1] + 2 * now[x] + now[x + 1]);
    for (x = 1; x < n - 1; x++) now[x] = LITERAL(0.25) * (next[x - 1] + 2 * next[x] + next[x + 1]);
  }
}

void smooth_plate(int steps, int n, REAL MATRIX(now, N, N, n, n), REAL MATRIX(next, N, N, n, n)) {
  int t, y, x;
  for (t = 0; t < steps; t++) {
    for (y = 1; y < n - 1; y++)
      for (x = 1; x < n - 1; x++)
        next[y][x] = LITERAL(0.125) * (4 * now[y][x] + now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]);
    for (y = 1; y < n - 1; y++)
      for (x = 1; x < n - 1; x++)
        now[y][x] = LITERAL(0.125) * (4 * next[y][x] + next[y - 1][x] + next[y + 1][x] + next[y][x - 1] + next[y][x + 1]);
  }
}

#define AROUND(u) \
  (u[z - 1][y][x] + u[z + 1][y][x] + u[z][y - 1][x] + u[z][y + 1][x] + u[z][y][x - 1] + u[z][y][x + 1])

void diffuse_block(int steps, int side, REAL CUBE(now, SIDE, side), REAL CUBE(next, SIDE, side)) {
  int t, z, y, x;
  for (t = 1; t <= steps; t++) {
    for (z = 1; z < side - 1; z++)
      for (y = 1; y < side - 1; y++)
        for (x = 1; x < side - 1; x++) next[z][y][x] = LITERAL(0.4) * now[z][y][x] + LITERAL(0.1) * AROUND(now);
    for (z = 1; z < side - 1; z++)
      for (y = 1; y < side - 1; y++)
        for (x = 1; x < side - 1; x++) now[z][y][x] = LITERAL(0.4) * next[z][y][x] + LITERAL(0.1) * AROUND(next);
  }
}

void staggered_waves(int steps, int n, int m, REAL MATRIX(east, N, M, n, m), REAL MATRIX(north, N, M, n, m),
                     REAL MATRIX(height, N, M, n, m), REAL VECTOR(tide, STEPS, steps)) {
  int t, y, x;
  for (t = 0; t < steps; t++) {
    for (x = 0; x < m; x++) north[0][x] = tide[t];
    for (y = 1; y < n; y++)
      for (x = 0; x < m; x++) north[y][x] -= LITERAL(0.3) * (height[y][x] - height[y - 1][x]);
    for (y = 0; y < n; y++)
      for (x = 1; x < m; x++) east[y][x] -= LITERAL(0.3) * (height[y][x] - height[y][x - 1]);
    for (y = 0; y < n - 1; y++)
      for (x = 0; x < m - 1; x++)
        height[y][x] -= LITERAL(0.6) * (east[y][x + 1] - east[y][x] + north[y + 1][x] - north[y][x]);
  }
}

void implicit_columns(int steps, int n, REAL MATRIX(u, N, N, n, n), REAL MATRIX(slope, N, N, n, n),
                      REAL MATRIX(offset, N, N, n, n)) {
  int t, x, y;
  REAL side = -LITERAL(1) / (REAL)steps, middle = 1 - 2 * side;
  for (t = 0; t < steps; t++)
    for (x = 1; x < n - 1; x++) {
      slope[0][x] = LITERAL(0);
      offset[0][x] = u[0][x];
      for (y = 1; y < n - 1; y++) {
        slope[y][x] = -side / (side * slope[y - 1][x] + middle);
        offset[y][x] = (u[y][x] - side * offset[y - 1][x]) / (side * slope[y - 1][x] + middle);
      }
      for (y = n - 2; y >= 1; y--) u[y][x] = slope[y][x] * u[y + 1][x] + offset[y][x];
    }
}

void recursive_blur(int n, int m, REAL width, REAL MATRIX(image, N, M, n, m), REAL MATRIX(across, N, M, n, m),
                    REAL MATRIX(out, N, M, n, m)) {
  int y, x;
  REAL pole = exp(-width), last, before;
  for (y = 0; y < n; y++) {
    last = before = LITERAL(0);
    for (x = 0; x < m; x++) {
      across[y][x] = (1 - pole) * image[y][x] + pole * last - LITERAL(0.1) * before;
      before = last;
      last = across[y][x];
    }
  }
  for (x = 0; x < m; x++) {
    last = LITERAL(0);
    for (y = n - 1; y >= 0; y--) {
      out[y][x] = (1 - pole) * across[y][x] + pole * last;
      last = out[y][x];
    }
  }
}

void relax_in_place(int steps, int n, REAL MATRIX(u, N, N, n, n)) {
  int t, y, x;
  for (t = 0; t < steps; t++)
    for (y = 1; y <= n - 2; y++)
      for (x = 1; x <= n - 2; x++) u[y][x] = (u[y - 1][x] + u[y][x - 1] + u[y][x + 1] + u[y + 1][x]) / LITERAL(4);
}

int relax_until_still(int steps, int n, REAL MATRIX(u, N, N, n, n)) {
  static const REAL still = 0.02;
  REAL next[N][N];
  int t;
  for (t = 0; t < steps; t++) {
    REAL moved = 0;
    for (int y = 1; y < n - 1; y++)
      for (int x = 1; x < n - 1; x++) {
        next[y][x] = (4 * u[y][x] + u[y - 1][x] + u[y][x - 1] + u[y][x + 1] + u[y + 1][x]) / 8;
        moved += fabs(next[y][x] - u[y][x]);
      }
    if (moved < still) break;
    for (int y = 1; y < n - 1; y++)
      for (int x = 1; x < n - 1; x++) u[y][x] = next[y][x];
  }
  return t;
}
