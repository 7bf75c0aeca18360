/* Declarations by macro, as benchmark suites write them. -DREAL=float and -DN=... choose the type and sizes. */
#ifndef HARNESS_H
#define HARNESS_H

#ifndef REAL
#define REAL double
#endif
#ifndef N
#define N 600
#endif
#ifndef M
#define M 500
#endif
#ifndef STEPS
#define STEPS 40
#endif
#ifndef SIDE
#define SIDE 64
#endif
#ifndef PADDING
#define PADDING 0
#endif

#ifdef RUN_TIME_SIZES
#define EXTENT(fixed, given) given
#else
#define EXTENT(fixed, given) fixed + PADDING
#endif

#define VECTOR(name, A, a) name[EXTENT(A, a)]
#define MATRIX(name, A, B, a, b) name[EXTENT(A, a)][EXTENT(B, b)]
#define CUBE(name, A, a) name[EXTENT(A, a)][EXTENT(A, a)][EXTENT(A, a)]
#define LITERAL(x) ((REAL)(x))
#define LARGER(a, b) ((a) >= (b) ? (a) : (b))

#endif
