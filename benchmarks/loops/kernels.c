#include <math.h>

void multiply_blend(const int *base, const int *top, int *out, int rows, int cols) {
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++)
            out[r * cols + c] = base[r * cols + c] * top[r * cols + c] / 255;
}

void color_burn(const int *base, const int *top, int *out, int n) {
    for (int i = 0; i < n; i++) {
        if (top[i] == 0)
            out[i] = 255;
        else
            out[i] = 255 - (255 - base[i]) / top[i];
    }
}

void softmax(const float *x, float *y, int n) {
    float top = x[0], sum = 0;
    for (int i = 1; i < n; i++)
        if (x[i] > top) top = x[i];
    for (int i = 0; i < n; i++) {
        y[i] = expf(x[i] - top);
        sum += y[i];
    }
    for (int i = 0; i < n; i++) y[i] /= sum;
}

void rmsnorm(const float *x, const float *gain, float *y, int n) {
    float squares = 0;
    for (int i = 0; i < n; i++) squares += x[i] * x[i];
    float scale = 1.0f / sqrtf(squares / n + 1e-5f);
    for (int i = 0; i < n; i++) y[i] = gain[i] * (scale * x[i]);
}

void swiglu(const float *gate, const float *up, float *y, int n) {
    for (int i = 0; i < n; i++) y[i] = gate[i] / (1.0f + expf(-gate[i])) * up[i];
}

void matvec(const float *w, const float *x, float *y, int rows, int cols) {
    for (int r = 0; r < rows; r++) {
        float sum = 0;
        for (int c = 0; c < cols; c++) sum += w[r * cols + c] * x[c];
        y[r] = sum;
    }
}

void gemm(const float *a, const float *b, float *c, int n) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) c[i * n + j] = 0;
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
}

float dot(const float *x, const float *y, int n) {
    float sum = 0;
    while (n--) sum += *x++ * *y++;
    return sum;
}

void saxpy(float a, const float *x, float *y, int n) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}

int sum_of_squares(const int *x, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += (x[i] % 16) * (x[i] % 16);
    return sum;
}

void fir(const float *x, const float *h, float *y, int n, int taps) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int k = 0; k < taps; k++) sum += h[k] * x[i + k];
        y[i] = sum;
    }
}

void layer_norm(const float *x, const float *gain, float *y, int rows, int cols) {
    for (int r = 0; r < rows; r++, x += cols, y += cols) {
        float mean = 0, variance = 0;
        for (int c = 0; c < cols; c++) mean += x[c];
        mean /= cols;
        for (int c = 0; c < cols; c++) variance += (x[c] - mean) * (x[c] - mean);
        float scale = 1.0f / sqrtf(variance / cols + 1e-5f);
        for (int c = 0; c < cols; c++) y[c] = (x[c] - mean) * scale * gain[c];
    }
}
