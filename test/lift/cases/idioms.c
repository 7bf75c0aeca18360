#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define N 4
#define SQUARE(x) ((x) * (x))
#ifndef MAX
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif
#define FOR(i, n) for (int i = 0; i < (n); ++i)

static const int smoothing[5] = {1, 4, 6, 4, 1};

// given: block=(4, 4), basis=(4, 4), out=(4, 4)
void transform_block(float block[N][N], float basis[N][N], float out[N][N]) {
    float rows[N][N];
    FOR(i, N) FOR(j, N) {
        float s = 0;
        FOR(k, N) s += basis[i][k] * block[k][j];
        rows[i][j] = s;
    }
    FOR(i, N) FOR(j, N) {
        out[i][j] = 0;
        FOR(k, N) out[i][j] += rows[i][k] * basis[j][k];
    }
}

// given: h=9, x=3, y=3
void three_by_three(int *h, int *x, int *y) {
    int *ph = h, *px, *py = y;
    int i, f;
    for (i = 0; i < 3; i++) {
        *py = 0;
        px = &x[0];
        for (f = 0; f < 2; f++) *py += *ph++ * *px++;
        *py++ += *ph++ * *px;
    }
}

// given: a=2 * n, b=2 * n, c=2 * n, d=2 * n
void complex_updates(int n, int *a, int *b, int *c, int *d) {
    for (int i = 0; i < n; i++, a++) {
        *d = *c++ + *a++ * *b++;
        *d++ -= *a * *b--;
        *d = *c++ + *a-- * *b++;
        *d++ += *a++ * *b++;
    }
}

// given: x=n + 4
void binomial_smooth(const int *x, int *y, int n) {
    for (int i = 0; i < n; i++) {
        int acc = 8;
        for (unsigned k = 0; k < sizeof smoothing / sizeof smoothing[0]; k++) acc += smoothing[k] * x[i + k];
        y[i] = acc >> 4;
    }
}

// given: least=1, low=1, high=1
void extent(const float *x, long n, float *low, float *high) {
    assert(n > 0 && "needs an element");
    *low = *high = x[0];
    for (long i = 1; i < n; ++i) {
        if (x[i] < *low) *low = x[i];
        if (x[i] > *high) *high = x[i];
    }
}

// given: w=out_features * in_features, x=in_features, y=out_features, bias=out_features
void linear(float *restrict y, const float *restrict x, const float *w, const float *bias, int in_features, int out_features) {
#pragma omp parallel for
    for (int o = 0; o < out_features; o++) {
        float val = (bias != NULL) ? bias[o] : 0.0f;
        const float *row = w + o * in_features;
        int i = 0;
        while (i < in_features) {
            val += x[i] * row[i];
            i++;
        }
        y[o] = val;
    }
}

// given: xq=groups * 4, xs=groups, wq=d * groups * 4, ws=d * groups, out=d, n=groups * 4, group=4
void quantized_matvec(float *out, const int8_t *xq, const float *xs, const int8_t *wq, const float *ws, int n, int d, int group) {
    for (int i = 0; i < d; i++) {
        float val = 0.0f;
        int32_t ival = 0;
        int in = i * n;
        for (int j = 0; j <= n - group; j += group) {
            for (int k = 0; k < group; k++) ival += ((int32_t)xq[j + k]) * ((int32_t)wq[in + j + k]);
            val += ((float)ival) * ws[(in + j) / group] * xs[j / group];
            ival = 0;
        }
        out[i] = val;
    }
}

// given: h=taps
void truncated_fir(const double *x, const double *h, double *y, size_t n, size_t taps) {
    for (size_t i = 0; i < n; i++) {
        double acc = 0;
        for (size_t k = 0; k < taps; k++) {
            if (k > i) break;
            acc += h[k] * x[i - k];
        }
        y[i] = acc;
    }
}

// given: a=n * n, b=n * n, c=n * n
void blocked_product(int n, const float *a, const float *b, float *c) {
    for (int jj = 0; jj < n; jj += 4)
        for (int i = 0; i < n; i++)
            for (int j = jj; j < jj + 4 && j < n; j++) {
                float s = 0;
                for (int k = 0; k < n; k++) s += a[i * n + k] * b[k * n + j];
                c[i * n + j] = s;
            }
}

// given: v=len, least=1
float squared_length(const float *v, int len) {
    float sum = 0;
    do {
        sum += SQUARE(*v);
        ++v;
    } while (--len > 0);
    return sum;
}

// given:
void reverse(int *first, int n) {
    int *last = first + n - 1;
    while (first < last) {
        int t = *first;
        *first++ = *last;
        *last-- = t;
    }
}

// given: src=w * h, dst=4 * w * h
void upsample(const float *src, float *dst, int w, int h) {
    for (int y = 0; y < 2 * h; ++y)
        for (int x = 0; x < 2 * w; ++x)
            dst[y * 2 * w + x] = MAX(src[(y / 2) * w + x / 2], 0);
}

// given: x=n * m, c=m * m
void gram(const double *x, double *c, int n, int m) {
    for (int i = 0; i < m; i++)
        for (int j = i; j < m; j++) {
            double s = 0;
            for (int k = 0; k < n; k++) s += x[k * m + i] * x[k * m + j];
            c[i * m + j] = s;
            c[j * m + i] = s;
        }
}

// given: a=rows * cols, b=rows * cols
void subtract_matrix(int *a, const int *b, int rows, int cols) {
    for (int i = 0; i < rows; ++i)
        for (int j = 0; j < cols; ++j)
            *a++ -= *b++;
}

// given:
bool any_negative(const int *x, unsigned short n) {
    bool found = false;
    for (unsigned short i = 0; i < n; i++) found |= x[i] < 0;
    return found;
}
