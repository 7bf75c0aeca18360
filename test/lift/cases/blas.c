#include <math.h>
#include <stddef.h>
#include <string.h>

#define AT(m, ld, i, j) m[(i) * (ld) + (j)]
typedef float real;

/* Level 1 */

// given: x=n * incx + 1, y=n * (k + 1), incy=k + 1
void saxpy(int n, real alpha, const real *x, int incx, real *y, int incy) {
    int i;
    for (i = 0; i < n; ++i)
        y[i * incy] += alpha * x[i * incx];
}

// given: x=2 * n, y=n, incx=-2, incy=1
double ddot(int n, const double *x, int incx, const double *y, int incy) {
    double sum = 0.0;
    int ix = 0, iy = 0;
    if (n <= 0) return 0.0;
    if (incx < 0) ix = (1 - n) * incx;
    if (incy < 0) iy = (1 - n) * incy;
    for (int i = 0; i < n; i++, ix += incx, iy += incy)
        sum += x[ix] * y[iy];
    return sum;
}

// given: x=n * (k + 1), incx=k + 1
void sscal(int n, float alpha, float *x, int incx) {
    for (int i = 0; i < n * incx; i += incx)
        x[i] = alpha * x[i];
}

// given:
float snrm2(size_t n, const float *x) {
    double squares = 0;
    for (const float *end = x + n; x != end; ++x)
        squares += *x * *x;
    return sqrt(squares);
}

// given:
void srot(int n, float *x, float *y, float c, float s) {
    while (n--) {
        float t = c * *x + s * *y;
        *y = c * *y - s * *x;
        *x++ = t;
        y++;
    }
}

// given: x=4 * n + k, n=4 * n + k
float sasum(int n, const float *x) {
    float sum = 0;
    int i = 0;
    for (; i + 4 <= n; i += 4)
        sum += fabsf(x[i]) + fabsf(x[i + 1]) + fabsf(x[i + 2]) + fabsf(x[i + 3]);
    for (; i < n; i++)
        sum += fabsf(x[i]);
    return sum;
}

/* Level 2 */

// given: a=m * n, y=m
void igemv(int m, int n, const int *a, const int *x, int *y) {
    for (int i = 0; i < m; ++i) {
        int sum = 0;
        for (int j = 0; j < n; ++j)
            sum += *a++ * x[j];
        y[i] = sum;
    }
}

// given: a=n * (m + 1), lda=m + 1, y=m
void sgemv_columns(int m, int n, float alpha, const float *a, int lda, const float *x, float beta, float *y) {
    for (int i = 0; i < m; i++)
        y[i] = beta == 0 ? 0 : beta * y[i];
    for (int j = 0; j < n; j++) {
        float t = alpha * x[j];
        for (int i = 0; i < m; i++)
            y[i] += t * a[j * lda + i];
    }
}

// given: a=m * (n + 2), lda=n + 2, x=m
void sger(int m, int n, float alpha, const float *x, const float *y, float *a, int lda) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            AT(a, lda, i, j) += alpha * x[i] * y[j];
}

// given: a=n * n
void strmv(int n, const float *a, const float *x, float *y) {
    for (int i = 0; i < n; i++) {
        y[i] = 0;
        for (int j = i; j < n; j++)
            y[i] += a[i * n + j] * x[j];
    }
}

/* Level 3 */

// given: A=M * (K + 1), lda=K + 1, B=K * N, ldb=N, C=M * (N + 3), ldc=N + 3
void sgemm(int M, int N, int K, float alpha, float *A, int lda, float *B, int ldb, float beta, float *C, int ldc) {
    int i, j, k;
    for (i = 0; i < M; ++i)
        for (j = 0; j < N; ++j)
            C[i * ldc + j] *= beta;
    for (i = 0; i < M; ++i) {
        for (k = 0; k < K; ++k) {
            register float part = alpha * A[i * lda + k];
            for (j = 0; j < N; ++j)
                C[i * ldc + j] += part * B[k * ldb + j];
        }
    }
}

// given: a=m * k, b=k * n, c=m * n
void matmul_walk(const int *a, const int *b, int *c, int m, int n, int k) {
    memset(c, 0, m * n * sizeof(int));
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            const int *pa = &a[i * k], *pb = &b[j];
            for (int p = 0; p < k; p++) {
                *c += *pa++ * *pb;
                pb += n;
            }
            c++;
        }
    }
}

// given: a=rows * cols, b=rows * cols
void transpose(int rows, int cols, const double a[], double b[]) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++)
            b[j * rows + i] = a[i * cols + j];
}

// given: a=(n, n)
float trace(int n, float a[n][n]) {
    float sum = 0;
    for (int i = n - 1; i >= 0; i--)
        sum += a[i][i];
    return sum;
}
