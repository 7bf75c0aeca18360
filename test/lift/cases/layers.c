#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef enum { LINEAR, RELU, LEAKY, LOGISTIC } activation;

static float activate(float x, activation kind) {
    switch (kind) {
    case RELU: return x * (x > 0);
    case LEAKY: return x > 0 ? x : .1 * x;
    case LOGISTIC: return 1. / (1. + exp(-x));
    default: break;
    }
    return x;
}

// given:
void activate_all(float *x, const int n, const activation kind) {
    for (int i = 0; i < n; ++i) x[i] = activate(x[i], kind);
}

// given: output=batch * n * size
void add_channel_bias(float *output, float *biases, int batch, int n, int size) {
    int i, j, b;
    for (b = 0; b < batch; ++b)
        for (i = 0; i < n; ++i)
            for (j = 0; j < size; ++j)
                output[(b * n + i) * size + j] += biases[i];
}

// given: x=batch * filters * spatial, mean=filters
void channel_mean(float *x, int batch, int filters, int spatial, float *mean) {
    float scale = 1. / (batch * spatial);
    for (int f = 0; f < filters; ++f) {
        mean[f] = 0;
        for (int b = 0; b < batch; ++b)
            for (int s = 0; s < spatial; ++s) {
                int index = b * filters * spatial + f * spatial + s;
                mean[f] += x[index];
            }
        mean[f] *= scale;
    }
}

// given:
void smooth_l1(int n, float *pred, float *truth, float *delta, float *error) {
    for (int i = 0; i < n; ++i) {
        float diff = truth[i] - pred[i];
        float size = fabs(diff);
        if (size < 1) {
            error[i] = diff * diff;
            delta[i] = diff;
        } else {
            error[i] = 2 * size - 1;
            delta[i] = (diff < 0) ? 1 : -1;
        }
    }
}

// given: image=C * (H + K) * (W + K), w=F * C * K * K, out=F * (H + 1) * (W + 1), H=H + K, W=W + K, bias=F
void conv2d(const float *image, const float *w, const float *bias, float *out, int C, int H, int W, int F, int K) {
    int oh = H - K + 1, ow = W - K + 1;
    for (int f = 0; f < F; f++)
        for (int y = 0; y < oh; y++)
            for (int x = 0; x < ow; x++) {
                float acc = bias[f];
                for (int c = 0; c < C; c++)
                    for (int ky = 0; ky < K; ky++)
                        for (int kx = 0; kx < K; kx++)
                            acc += image[(c * H + y + ky) * W + x + kx] * w[((f * C + c) * K + ky) * K + kx];
                out[(f * oh + y) * ow + x] = acc;
            }
}

// given: image=h * w, out=h * w, kernel=9
void conv_same(const float *image, const float *kernel, float *out, int h, int w) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            float acc = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++) {
                    int sy = y + i - 1, sx = x + j - 1;
                    if (sy < 0 || sy >= h || sx < 0 || sx >= w) continue;
                    acc += image[sy * w + sx] * kernel[i * 3 + j];
                }
            out[y * w + x] = acc;
        }
}

// given: image=h * w, out=(h // 2) * (w // 2)
void max_pool(const float *image, float *out, int h, int w) {
    int o = 0;
    for (int y = 0; y < h / 2; y++)
        for (int x = 0; x < w / 2; x++) {
            float best = -FLT_MAX;
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++)
                    best = fmaxf(best, image[(2 * y + i) * w + 2 * x + j]);
            out[o++] = best;
        }
}

// given: w1=hidden * n, w2=m * hidden, y=m
void perceptron(const float *x, const float *w1, const float *w2, float *y, int n, int hidden, int m) {
    float *h = (float *)malloc(hidden * sizeof(float));
    for (int j = 0; j < hidden; j++) {
        h[j] = 0;
        for (int i = 0; i < n; i++) h[j] += w1[j * n + i] * x[i];
        if (h[j] < 0) h[j] = 0;
    }
    for (int o = 0; o < m; o++) {
        float acc = 0;
        for (int j = 0; j < hidden; j++) acc += w2[o * hidden + j] * h[j];
        y[o] = acc;
    }
    free(h);
}

// given: v=positive(n)
void adam(float *w, const float *g, float *m, float *v, int n, float rate) {
    for (int i = 0; i < n; i++) {
        m[i] = 0.9f * m[i] + 0.1f * g[i];
        v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
        w[i] -= rate * m[i] / (sqrtf(v[i]) + 1e-8f);
    }
}

// given: scale=positive(())
void quantize(const float *x, signed char *q, int n, float scale) {
    for (int i = 0; i < n; i++)
        q[i] = (signed char)fminf(127.f, fmaxf(-128.f, roundf(x[i] * 16 * scale)));
}

// given:
void gelu(float *x, int n) {
    for (float *p = x; p < x + n; p++)
        *p = 0.5f * *p * (1.0f + erff(*p * (float)M_SQRT1_2));
}

// given: least=1
int best_class(const float *scores, int n) {
    int best = 0;
    float top = scores[0];
    for (int i = 1; i < n; i++) {
        if (scores[i] > top) {
            top = scores[i];
            best = i;
        }
    }
    return best;
}
