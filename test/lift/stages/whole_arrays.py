"""The corners of NumPy's meaning: views, copies, broadcasting, and names that move between arrays."""

import numpy as np


# given: g=m
def fade_rows(a: np.ndarray, g: np.ndarray):
    for r in range(a.shape[0]):
        a[r, :] = a[r, :] * g[r]


# given:
def shifts_read_before_they_write(x):
    x[1:] += x[:-1]
    x[::-1] = x * 2
    x[::2] -= 1
    return x[-3:] + 0


# given: least=2
def a_view_sees_later_stores(x: np.ndarray):
    tail, doubled = x[1:], x[1:] * 2
    x[1] = 5
    tail[0] += 1
    return tail[0] + doubled[0]


# given: low=between(1, -7, 7), high=between(1, -7, 7)
def any_slice(x: np.ndarray, low: np.ndarray, high: np.ndarray):
    return x[low[0] : high[0]] + 1, x[high[0] : low[0] : -2] * 3


# given: at=between(k, -2, 1), least=2
def picked_elements(x, at: np.ndarray):
    copy = x[at]
    copy[0] = 100
    x[at] += 1
    np.add.at(x, at, 0.5)
    return copy


# given: rows=below(k, m), columns=below(k, n), least=1
def picked_rows(a, rows: np.ndarray, columns: np.ndarray):
    return a[rows, :] + a[rows, columns][:, None], a[:, columns]


# given:
def masks(x, y):
    y[x > 0] = x[x > 0] * 2
    x[x < -1] *= x[x < -1]
    return y[~(x > 0.5)].sum(), ((x > 0) + (y > 0)).sum(), np.any(x > 1.5), (y != 0).all()


# given: least=1
def statistics(a):
    a[0, 0] += 1
    return a.mean(axis=0), np.var(a, axis=1), a.min(axis=-1, keepdims=True), np.linalg.norm(a), a.prod()


# given: least=1
def positions(a):
    return np.argmax(a, axis=1), a.argmin(axis=0), np.cumsum(a, axis=0), np.argmax(a)


# given: a=(m, n), b=(k, n), least=1
def arrangements(a, b):
    joined = np.concatenate([a, b[:, :]], axis=0)
    return joined.T + 0, np.roll(a, 2, axis=1), np.triu(a, 1), a.reshape(-1) * 1, np.stack((a, -a), axis=1)


# given: a=(k, m, n), b=(n, k)
def products(a, b):
    return np.einsum("kmn,nj->jmk", a, b), a @ b, np.trace(b.T @ b), np.diag(b[:, :])


# given:
def made_from_sizes(n):
    return np.eye(n) * np.arange(n) + np.linspace(1, 2, n)[:, None], np.sign(np.arange(-2, n, 2))


# given:
def the_old_array_keeps_its_values(x: np.ndarray, steps):
    now, change = x + 0, 0.0
    for _ in range(steps):
        old = now
        now = np.tanh(now) + 0.5
        change += np.sum(np.abs(now - old))
    return now, change


# given:
def two_buffers(x, steps):
    now, following = x.copy(), np.zeros_like(x)
    for _ in range(steps):
        following[1:-1] = 0.5 * (now[2:] + now[:-2])
        now, following = following, now
    return now, following


# given:
def nested_names(x: np.ndarray, steps):
    for t in range(steps):
        for _ in range(2):
            x = np.sin(x) + 1
        if t % 2:
            x = x * x
    return x


# given:
def tiles(x):
    y = np.zeros(len(x))
    for start in range(0, len(x), 4):
        y[start : start + 4] = x[start : start + 4] - x[start : start + 4].max()
    return y


# given:
def two_empty_results(n):
    a, b = np.zeros(n), np.zeros(n)
    a[::2] = 1
    b[::3] = 2
    return a, b


# given: w=n
def bins(x: np.ndarray, w: np.ndarray):
    counts, edges = np.histogram(x, 4)
    return counts, edges, np.histogram(np.floor(x), bins=6, range=(-3, 3), weights=w)[0]


# given:
def evenly_spaced(x: np.ndarray):
    return x + np.linspace(0, 1, len(x), endpoint=False), np.linspace(-2, 3, len(x), dtype=int)
