import math


# given: bias=m
def affine(w, x, bias=None):
    out = []
    for i in range(len(w)):
        total = 0.0 if bias is None else bias[i]
        for j in range(len(x)):
            total += w[i][j] * x[j]
        out.append(total)
    return out


# given: bits=below(n, 2)
def from_bits(bits: list[int]) -> int:
    value = 0
    for k, bit in enumerate(bits):
        value += bit * 2**k
    return value


# given: least=1
def positional_encoding(length: int, width: int) -> list[list[float]]:
    table = [[0.0] * width for _ in range(length)]
    for pos in range(length):
        for i in range(width):
            angle = pos / 10000 ** (2 * (i // 2) / width)
            table[pos][i] = math.sin(angle) if i % 2 == 0 else math.cos(angle)
    return table


# given: x=m * n, least=1
def standardize_columns(x: list[float], m: int, n: int) -> None:
    for j in range(n):
        mean = sum(x[i * n + j] for i in range(m)) / m
        spread = math.sqrt(sum((x[i * n + j] - mean) ** 2 for i in range(m)) / m + 1e-3)
        for i in range(m):
            x[i * n + j] = (x[i * n + j] - mean) / spread


# given: image=(m, n, 3)
def luminance(image):
    return [[0.299 * r + 0.587 * g + 0.114 * b for r, g, b in row] for row in image]


# given: least=2
def smooth_edges(x: list[float]) -> list[float]:
    n = len(x)
    out = [x[0]]
    for i in range(1, n - 1):
        out.append((x[i - 1] + x[i] + x[i + 1]) / 3)
    out.append(x[-1])
    return out
