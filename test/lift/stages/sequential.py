"""Loops over lists that stay sequential around lifted code."""


# given:
def logistic(x, steps: int):
    for _ in range(steps):
        for i in range(len(x)):
            x[i] = 0.5 * x[i] * (1 - x[i])
    return [2 * value for value in x]


# given: a=(n, n), least=1
def sweeps(a, b, steps: int):
    x = [0.0] * len(b)
    for _ in range(steps):
        for r in range(len(b)):
            x[r] = (b[r] - sum(a[r][c] * x[c] for c in range(len(b)) if c != r)) / 9
    return x


# given: x=between(n, -9, 9)
def integer_rounds(x: list[int], steps: int):
    total = 0
    while steps > 0 and total < 50:
        total += sum(x)
        for i in range(len(x)):
            x[i] = (x[i] * 3 + total) % 11
        steps -= 1
    return total, steps
