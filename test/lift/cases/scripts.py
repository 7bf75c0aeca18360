# ruff: noqa: UP006, UP035, RUF046
import math
from typing import List

import numpy as np

Vector = List[float]


# given: a=(m, k), b=(k, n)
def array_product(a, b):
    m, k = a.shape
    n = b.shape[1]
    c = np.zeros((m, n))
    for i in range(m):
        for j in range(n):
            for p in range(k):
                c[i, j] += a[i, p] * b[p, j]
    return c


# given: a=rows * cols, x=cols, y=rows
def flat_gemv(a, x, y, rows, cols, alpha=1.0):
    for r in range(rows):
        acc = 0
        for c in range(cols):
            acc += a[r * cols + c] * x[c]
        y[r] += alpha * acc


# given: least=1
def rms_norm(x: Vector, weight: Vector, eps: float = 1e-6) -> Vector:
    """Scale by the root mean square."""
    assert len(x) == len(weight), "lengths differ"
    ss = 0
    for v in x:
        ss += v**2
    ss /= len(x)
    ss = 1.0 / math.sqrt(ss + eps)
    return [w * (ss * v) for w, v in zip(weight, x)]


# given: q=(m, k), keys=(n, k), values=(n, d), least=1
def attend(q, keys, values):
    out = []
    for query in q:
        scores = [sum(a * b for a, b in zip(query, key)) / math.sqrt(len(query)) for key in keys]
        top = max(scores)
        weights = [math.exp(s - top) for s in scores]
        total = sum(weights)
        row = [0.0] * len(values[0])
        for w, value in zip(weights, values):
            for j in range(len(value)):
                row[j] += w / total * value[j]
        out.append(row)
    return out


# given: size=k + 1
def pool(x: List[int], size: int) -> List[int]:
    out = []
    for start in range(0, len(x) - size + 1, size):
        best = x[start]
        for j in range(1, size):
            best = max(best, x[start + j])
        out.append(best)
    return out


# given: kernel=2 * k + 1
def same_convolution(signal: List[float], kernel: List[float]) -> List[float]:
    half = len(kernel) // 2
    out = [0] * len(signal)
    for i in range(len(signal)):
        for j, tap in enumerate(kernel):
            at = i + j - half
            if 0 <= at < len(signal):
                out[i] += tap * signal[at]
    return out


# given:
def masked_mean(values: List[float], mask: List[int]) -> float:
    total, count = 0.0, 0
    for v, keep in zip(values, mask):
        if not keep:
            continue
        total += v
        count += 1
    return total / count if count else 0.0


# given: image=pixels((m, n))
def gamma(image: List[List[int]]) -> None:
    for row in image:
        for x in range(len(row) - 1, -1, -1):
            row[x] = int(round(255 * (row[x] / 255) ** 2))
