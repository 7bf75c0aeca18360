# ruff: noqa: RUF007
import math
from math import sqrt

EPSILON = 1e-5


# given:
def lerp(a, b, t):
    return [x + (y - x) * t for x, y in zip(a, b)]


def dot(a, b):
    total = 0
    for x, y in zip(a, b):
        total += x * y
    return total


# given:
def cosine(a: list[float], b: list[float]) -> float:
    norms = sqrt(dot(a, a)) * sqrt(dot(b, b))
    if norms == 0:
        return 0.0
    return dot(a, b) / norms


# given:
def fourth_in_place(values: list[int]) -> None:
    for i, v in enumerate(values):
        values[i] = (v % 1000) ** 4


# given:
def floor_ratio(a: list[int], b: list[int]) -> list[int]:
    out = [0] * len(a)
    i = 0
    while i < len(a):
        if b[i] != 0:
            out[i] = a[i] // b[i] + a[i] % b[i]
        i += 1
    return out


# given:
def mean_and_variance(xs):
    n = len(xs)
    mean = sum(xs) / n
    return mean, sum((x - mean) ** 2 for x in xs) / n


# given: window=k + 1
def moving_average(signal: list[float], window: int) -> list[float]:
    return [sum(signal[i : i + window]) / window for i in range(len(signal) - window + 1)]


# given:
def differences(x: list[int]) -> list[int]:
    out = []
    for i in range(len(x)):
        out.append(x[i] - x[i - 1])
    return out


# given: bias=m
def dense_relu(weights, bias, x):
    out = []
    for row, b in zip(weights, bias):
        out.append(max(0.0, dot(row, x) + b))
    return out


# given: least=1
def column_sums(matrix: list[list[int]]) -> list[int]:
    sums = [0 for _ in matrix[0]]
    for row in matrix:
        for j, value in enumerate(row):
            sums[j] += value
    return sums


# given: a=(m, k), b=(k, n), least=1
def product(a, b):
    rows, inner, cols = len(a), len(b), len(b[0])
    c = [[0.0] * cols for _ in range(rows)]
    for i in range(rows):
        for k in range(inner):
            for j in range(cols):
                c[i][j] += a[i][k] * b[k][j]
    return c


# given: least=1
def rescale(x: list[float]) -> list[float]:
    low, high = min(x), max(x)
    return [(v - low) / (high - low + EPSILON) for v in x]


# given: probabilities=between((m, n), 0.1, 1), labels=below(m, n), least=1
def cross_entropy(probabilities, labels):
    loss = 0.0
    for i in range(len(labels)):
        loss -= math.log(probabilities[i][labels[i]])
    return loss / len(labels)


# given: base=pixels((m, n)), layer=pixels((m, n))
def overlay(base: list[list[int]], layer: list[list[int]]) -> list[list[int]]:
    result = []
    for base_row, layer_row in zip(base, layer):
        result.append([])
        for b, v in zip(base_row, layer_row):
            if b < 128:
                result[-1].append(2 * b * v // 255)
            else:
                result[-1].append(255 - 2 * (255 - b) * (255 - v) // 255)
    return result


# given: points=(m, k), centres=(n, k)
def distances(points, centres):
    return [
        [sqrt(sum((p - c) ** 2 for p, c in zip(point, centre))) for centre in centres] for point in points
    ]


# given:
def is_sorted(x: list[int]) -> bool:
    ok = True
    for a, b in zip(x, x[1:]):
        if a > b:
            ok = False
    return ok


# given: coefficients=m
def polynomial(coefficients: list[float], xs: list[float]) -> list[float]:
    return [sum(c * x**k for k, c in enumerate(reversed(coefficients))) for x in xs]
