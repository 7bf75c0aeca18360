"""Programs in JAX that the optimizer was not designed around. Weights are arguments."""

import jax
import jax.numpy as jnp


def alibi_attention(q, k, v, slopes):
    position = jnp.arange(q.shape[1])
    behind = position[:, None] - position[None, :]
    scores = jnp.einsum("bthd,bshd->bhts", q, k) / q.shape[-1] ** 0.5 - slopes[:, None, None] * behind
    return jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(jnp.where(behind >= 0, scores, -jnp.inf)), v)


def nearest_distance(points, centres):
    return jnp.linalg.norm(points[:, None] - centres[None], axis=-1).min(axis=1)


def mean_and_variance(x):
    return x.mean(axis=-1), x.var(axis=-1, ddof=1)


def log_partition(x, w):
    return jax.nn.logsumexp(x @ w, axis=-1)


def geglu_residual(x, w_gate, w_up):
    return x + jax.nn.gelu(x @ w_gate) * (x @ w_up)
