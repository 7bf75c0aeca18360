"""NumPy kernels with no annotations, in the style of NPBench. A `given` line has the arguments' shapes."""

import numpy as np


# given: C=(n, n), A=(n, m), B=(m, n)
def scaled_product(alpha, beta, C, A, B):
    C[:] = alpha * A @ B + beta * C


# given: A=(n, m), x=m
def normal_equations(A, x):
    return (A @ x) @ A


# given: A=(n, n), u=n, v=n, x=n, z=n
def update_and_apply(alpha, A, u, v, x, z):
    A += np.outer(u, v)
    x += alpha * u @ A + z


# given: now=(n, m), following=(n, m)
def smooth_plate(steps, now, following):
    for _ in range(1, steps):
        following[1:-1, 1:-1] = 0.25 * (now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:])
        now[1:-1, 1:-1] = 0.5 * (now[1:-1, 1:-1] + following[1:-1, 1:-1])


# given: east=(n, m), north=(n, m), height=(n, m), tide=steps
def staggered_waves(steps, east, north, height, tide):
    for t in range(steps):
        north[0, :] = tide[t]
        north[1:, :] -= 0.3 * (height[1:, :] - height[:-1, :])
        east[:, 1:] -= 0.3 * (height[:, 1:] - height[:, :-1])
        height[:-1, :-1] -= 0.6 * (east[:-1, 1:] - east[:-1, :-1] + north[1:, :-1] - north[:-1, :-1])


# given: lower=(n, n), x=n, b=n
def substitute(lower, x, b):
    for r in range(x.shape[0]):
        x[r] = (b[r] - lower[r, :r] @ x[:r]) / lower[r, r]


# given: a=(n, n)
def square_root_factor(a):
    for r in range(a.shape[0]):
        for c in range(r):
            a[r, c] = (a[r, c] - np.dot(a[r, :c], a[c, :c])) / a[c, c]
        a[r, r] = np.sqrt(a[r, r] - np.dot(a[r, :r], a[r, :r]))


# given: a=(n, m)
def orthogonalize(a):
    q = np.zeros_like(a)
    upper = np.zeros((a.shape[1], a.shape[1]), dtype=a.dtype)
    for k in range(a.shape[1]):
        upper[k, k] = np.linalg.norm(a[:, k])
        q[:, k] = a[:, k] / upper[k, k]
        for c in range(k + 1, a.shape[1]):
            upper[k, c] = np.dot(q[:, k], a[:, c])
            a[:, c] -= q[:, k] * upper[k, c]
    return q, upper


# given: out=(n, n), a=(n, m)
def lower_gram(keep, out, a):
    for r in range(a.shape[0]):
        out[r, : r + 1] *= keep
        for k in range(a.shape[1]):
            out[r, : r + 1] += a[r, k] * a[: r + 1, k]


# given: samples=(n, m)
def pearson(m, samples):
    spread = np.std(samples, axis=0)
    spread[spread <= 0.01] = 1.0
    samples -= np.mean(samples, axis=0)
    samples /= spread
    out = np.eye(m, dtype=samples.dtype)
    for c in range(m - 1):
        out[c + 1 : m, c] = out[c, c + 1 : m] = samples[:, c] @ samples[:, c + 1 : m]
    return out


# given: cost=(n, n)
def shortest_paths(cost):
    for via in range(cost.shape[0]):
        cost[:] = np.minimum(cost[:], np.add.outer(cost[:, via], cost[via, :]))


def _to_weights(scores):
    raised = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


# given: batch=(n, m), w1=(m, n), b1=n, w2=(n, m), b2=m
def classifier(batch, w1, b1, w2, b2):
    hidden = np.maximum(batch @ w1 + b1, 0)
    return _to_weights(hidden @ w2 + b2)


# given: images=(2, side, side, 3), taps=(3, 3, 3, 4)
def convolve(images, taps):
    size = taps.shape[0]
    rows, columns = images.shape[1] - size + 1, images.shape[2] - size + 1
    out = np.empty((images.shape[0], rows, columns, taps.shape[3]))
    for y in range(rows):
        for x in range(columns):
            window = images[:, y : y + size, x : x + size, :, np.newaxis]
            out[:, y, x, :] = np.sum(window * taps[np.newaxis, :, :, :], axis=(1, 2, 3))
    return out


# given: starts=offsets(n + 1, 4 * n), columns=below(4 * n, m), entries=4 * n, x=m
def sparse_apply(starts, columns, entries, x):
    y = np.empty(starts.size - 1, entries.dtype)
    for r in range(starts.size - 1):
        y[r] = entries[starts[r] : starts[r + 1]] @ x[columns[starts[r] : starts[r + 1]]]
    return y


def _pull(place, mass):
    dx = place[:, 0:1].T - place[:, 0:1]
    dy = place[:, 1:2].T - place[:, 1:2]
    weight = (dx**2 + dy**2 + 0.01) ** -1.5
    return np.hstack(((dx * weight) @ mass[:, None], (dy * weight) @ mass[:, None]))


# given: place=(n, 2), speed=(n, 2), mass=n
def orbit(steps, dt, place, speed, mass):
    pull = _pull(place, mass)
    for _ in range(steps):
        speed += 0.001 * dt * pull
        place += dt * speed
        pull = _pull(place, mass)
    return np.sum(speed**2)


# given: A=(n, n), b=n
def conjugate_gradients(steps, A, b):
    x = np.zeros_like(b)
    residue = b.copy()
    direction = residue.copy()
    size = residue @ residue
    for _ in range(steps):
        image = A @ direction
        step = size / (direction @ image)
        x = x + step * direction
        residue = residue - step * image
        smaller = residue @ residue
        if smaller < 1e-12:
            break
        direction = residue + smaller / size * direction
        size = smaller
    return x


# given: pressure=(n, m), source=(n, m)
def poisson(steps, pressure, source, dx):
    for _ in range(steps):
        old = pressure.copy()
        around = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]
        pressure[1:-1, 1:-1] = (around - dx**2 * source[1:-1, 1:-1]) / 4
        pressure[:, -1] = pressure[:, -2]
        pressure[0, :] = 0


# given: lags=n
def predictor(lags):
    taps = np.zeros_like(lags)
    error = float(len(lags))
    for order in range(lags.shape[0]):
        reflection = -(lags[order] + np.dot(np.flip(lags[:order]), taps[:order])) / error
        taps[:order] += reflection * np.flip(taps[:order])
        taps[order] = reflection
        error *= 1.0 - reflection * reflection
    return taps


# given: values=n, radius=n
def ring_means(values, radius, side):
    means = np.zeros(side)
    for ring in range(side):
        inside = np.logical_and(ring <= radius * side, radius * side < ring + 1)
        means[ring] = np.where(inside, values, 0.0).sum() / (inside.sum() + 1)
    return means


# given: u=(n, m)
def relax_rows(steps, u):
    for _ in range(steps):
        for y in range(1, u.shape[0] - 1):
            u[y, 1:-1] = u[y - 1, 1:-1] + u[y + 1, 1:-1] + u[y, 2:]
            for x in range(1, u.shape[1] - 1):
                u[y, x] = (u[y, x] + u[y, x - 1]) / 4.0
