import math


def screen_blend(base: list[list[int]], top: list[list[int]]) -> list[list[int]]:
    out = []
    for base_row, top_row in zip(base, top):
        out.append([a + b - a * b // 255 for a, b in zip(base_row, top_row)])
    return out


def dense(w: list[list[float]], x: list[float]) -> list[float]:
    y = []
    for row in w:
        total = 0.0
        for weight, value in zip(row, x):
            total += weight * value
        y.append(max(total, 0.0))
    return y


def normalize(x: list[float]) -> list[float]:
    length = math.sqrt(sum(v * v for v in x))
    return [v / length for v in x]
