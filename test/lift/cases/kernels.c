#include <stdint.h>
#include <stddef.h>
#include <math.h>
#define MUL(a, b) ((float)(a) * (b))
#define MIN(a,b) ((a)<(b)?(a):(b))

// given: image=pixels(w * h), counts=256
void count_levels(const int *image, int *counts, int w, int h) {
    for (int i = 0; i < 256; i++) counts[i] = 0;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            counts[image[y * w + x]] += 1;
}

// given: a=rows * cols, b=rows * cols, c=rows * cols
void square_product(int rows, int cols, int *a, int *b, int *c) {
    int *pa = a, *pb, *pc = c;
    for (int i = 0; i < MIN(rows, cols); i++) {
        pb = b;
        for (int j = 0; j < cols; j++, pc++) *pc = pa[j] * *pb++ << 1;
        pa += cols;
    }
}

// given: x=n + 1
void scaled(const short *x, float *y, size_t n, float g) {
    const short *end = x + n;
    while (x < end) { *y++ = MUL(x[1] - *x, g); x += 1; }
}

// given: x=batch * filters * spatial, mean=filters, variance=positive(filters)
void normalize_channels(float *x, float *mean, float *variance, int batch, int filters, int spatial) {
    int b, f, i;
    for (b = 0; b < batch; ++b)
        for (f = 0; f < filters; ++f)
            for (i = 0; i < spatial; ++i) {
                int index = b * filters * spatial + f * spatial + i;
                x[index] = (x[index] - mean[f]) / (sqrt(variance[f]) + .000001f);
            }
}

// given: x=4 * n + k, y=4 * n + k, count=4 * n + k
void negate_unrolled(const int16_t *x, int16_t *y, uint32_t count) {
    uint32_t blocks = count >> 2U;
    while (blocks > 0U) {
        *y++ = -*x++; *y++ = -*x++; *y++ = -*x++; *y++ = -*x++;
        blocks--;
    }
    blocks = count % 0x4U;
    while (blocks--) *y++ = -*x++;
}

// given: coefficients=4
void cubic(const float *x, const float *coefficients, float *y, int n) {
    for (int i = 0; i < n; i++) {
        float v = coefficients[3];
        for (int k = 2; k >= 0; k--) v = v * x[i] + coefficients[k];
        y[i] = v;
    }
}

// given: a=rows * cols, out=rows * cols
void clamped_blur(const uint8_t *a, uint8_t *out, int rows, int cols) {
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++) {
            int left = c > 0 ? c - 1 : 0, right = MIN(c + 1, cols - 1);
            out[r * cols + c] = (a[r * cols + left] + 2 * a[r * cols + c] + a[r * cols + right] + 2) / 4;
        }
}

// given:
void hold_odd(const int *x, int *y, int n) {
    for (int i = 0; i < n; i++)
        y[i] = (i & 1) ? x[i - 1] : x[i];
}
