// Corners of C in which a careless translation computes something else.
#include <stdint.h>

// given: y=n
void wrapped_square(unsigned *y, unsigned n) {
    for (unsigned i = 0; i < n; i++) y[i] = (i * 40503u * 40503u * i) / 7;
}

// given: y=n
void wrapped_subscript(const int *x, int *y, unsigned n) {
    for (unsigned i = 0; i < n; i++) y[i] = x[i * 40503u * 40503u % n];
}

// given: y=n
void narrowed_product(int *y, int n) {
    for (int i = 0; i < n; i++) y[i] = (int)(i * 2654435761L) / 7;
}

enum mode { SLOW, FAST };

// given: y=n
void unsigned_enumeration(int *y, int n) {
    enum mode chosen = SLOW;
    for (int i = 0; i < n; i++) y[i] = (chosen - 1 < 0) + 2 * (SLOW - 1 < 0);
}

// given: y=12
void named_like_ours(float *y, float amount, unsigned unbounded, int reach) {
    for (unsigned k = 0; k < unbounded; k++)
        for (int i = 0; i < reach; i++)
            for (int j = 0; j < 2; j++) y[i + j] += amount;
}

// given: x=n, max=m
int named_like_pythons(const int *x, int n, int __debug__, int builtins, int max) {
    int s = __debug__;
    for (int i = 0; i < (builtins > max ? builtins : max); i++) s += i;
    return s;
}

// given: x=n
int static_table(const int *x, int n) {
    enum { HALF = 2 };
    const int size = 2 * HALF;
    static const int weights[4] = {1, -2, 3, HALF};
    int s = 0;
    for (int i = 0; i < n; i++) s += x[i] / weights[i % size];
    return s;
}

#define LARGER_ONCE(a, b) ({ __typeof__(a) first = (a); typeof(b) second = (b); first > second ? first : second; })

// given:
void macros_with_statements(const float *x, const unsigned char *level, float *y, int n) {
  for (int i = 0; i < n; i++) {
    typeof(level[i]) wrapped = level[i] + 200;
    uint_fast16_t wide = 65535;
    int calls = 0;
    y[i] = LARGER_ONCE(x[i] * 2, calls++) + wrapped + (wide + 1 > 65535);
    y[i] += calls;
  }
}
