#include <math.h>
#include <stdint.h>
#include <stdlib.h>

// given: x=n + taps, h=taps
void fir(const float *x, const float *h, float *y, int n, int taps) {
    for (int i = 0; i < n; i++) {
        float acc = 0;
        for (int k = 0; k < taps; k++)
            acc += h[k] * x[i + k];
        y[i] = acc;
    }
}

// given: h=taps
void causal_fir(const float *x, const float *h, float *y, int n, int taps) {
    for (int i = 0; i < n; i++) {
        y[i] = 0.0f;
        for (int k = 0; k < taps; k++)
            if (i - k >= 0)
                y[i] += h[k] * x[i - k];
    }
}

// given: h=m, y=n + m
void full_convolution(const double *x, int n, const double *h, int m, double *y) {
    for (int i = 0; i < n + m - 1; i++) y[i] = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++)
            y[i + j] += x[i] * h[j];
}

// given: r=lags
void autocorrelation(const float *x, float *r, int n, int lags) {
    for (int lag = 0; lag < lags; lag++) {
        float sum = 0;
        for (int i = 0; i < n - lag; i++)
            sum += x[i] * x[i + lag];
        r[lag] = sum;
    }
}

static int16_t saturate(int32_t v) {
    if (v > INT16_MAX) return INT16_MAX;
    if (v < INT16_MIN) return INT16_MIN;
    return (int16_t)v;
}

// given: count=n
void mult_q15(const int16_t *a, const int16_t *b, int16_t *dst, uint32_t count) {
    uint32_t left = count;
    while (left > 0U) {
        *dst++ = saturate(((int32_t)*a++ * *b++) >> 15);
        left--;
    }
}

// given: gain=between((), -32768, 32767)
void weighted_sum(const short *a, const short *b, short gain, short *c, int n) {
    for (int i = 0; i < n; i++)
        c[i] = ((gain * a[i]) >> 15) + b[i];
}

// given: x=nonzero(n)
void reciprocal(int *x, int n) {
    for (int i = 0; i < n; ++i)
        x[i] = 1000 / x[i] + 1000 % x[i];
}

// given: left=n, right=n, frames=2 * n
void interleave(const short *left, const short *right, short *frames, int n) {
    for (int i = 0; i < n; i++) {
        *frames++ = left[i];
        *frames++ = right[i];
    }
}

// given: x=n * (k + 1), factor=k + 1
void decimate(const float *x, float *y, int n, int factor) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < factor; j++) sum += x[i * factor + j];
        y[i] = sum / factor;
    }
}

// given:
void pre_emphasis(float *x, int n, float coefficient) {
    float previous = 0.0f;
    for (int i = 0; i < n; i++) {
        float current = x[i];
        x[i] = current - coefficient * previous;
        previous = current;
    }
}

// given: least=1
int lms_step(int *delay, int *weights, int n, int sample, int error) {
    int out = 0;
    for (int i = n - 1; i > 0; i--) delay[i] = delay[i - 1];
    delay[0] = sample;
    for (int i = 0; i < n; i++) {
        out += delay[i] * weights[i];
        weights[i] += delay[i] * error;
    }
    return out;
}

// given:
void dft(const double *x, double *re, double *im, int n) {
    for (int k = 0; k < n; k++) {
        re[k] = im[k] = 0;
        for (int t = 0; t < n; t++) {
            double angle = 2 * M_PI * t * k / n;
            re[k] += x[t] * cos(angle);
            im[k] -= x[t] * sin(angle);
        }
    }
}

// given:
int zero_crossings(const short *x, int n) {
    int count = 0;
    for (int i = 1; i < n; i++)
        if ((x[i - 1] < 0) != (x[i] < 0)) count++;
    return count;
}

// given:
short peak(const short *x, int n) {
    short best = 0;
    for (int i = 0; i < n; i++) {
        short magnitude = abs(x[i]);
        if (magnitude > best) best = magnitude;
    }
    return best;
}

// given:
unsigned checksum(const unsigned *words, unsigned n) {
    unsigned sum = 0;
    for (unsigned i = 0; i < n; i++)
        sum += (words[i] >> 3) ^ (words[i] * 2654435761u) % 1021;
    return sum;
}
