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


def linear_attention(q, k, v):
    q, k = jax.nn.elu(q) + 1, jax.nn.elu(k) + 1
    return jnp.einsum("htd,hsd,hse->hte", q, k, v) / jnp.einsum("htd,hd->ht", q, k.sum(1))[..., None]


def column_entropy(logits):
    log_p = jax.nn.log_softmax(logits, axis=0)
    return -(jnp.exp(log_p) * log_p).sum(0)


def kernel_regression(points, samples, targets):
    distances = (points**2).sum(-1)[:, None] + (samples**2).sum(-1) - 2 * points @ samples.T
    return jax.nn.softmax(-distances / 32) @ targets


def batch_norm_relu(x, gain, shift):
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    return jax.nn.relu((x - mean) * jax.lax.rsqrt(variance + 1e-5) * gain + shift), mean, variance


def attention_with_sinks(q, k, v, sinks):
    scores = jnp.einsum("htd,hsd->hts", q, k) * q.shape[-1] ** -0.5
    scores = jnp.where(jnp.tri(*scores.shape[1:], dtype=bool), scores, -jnp.inf)
    sinks = jnp.broadcast_to(sinks[:, None, None], (*scores.shape[:2], 1))
    return jax.nn.softmax(jnp.concatenate([scores, sinks], axis=-1))[..., :-1] @ v


def packed_document_attention(q, k, v, documents):
    allowed = (documents[:, None] == documents[None]) & jnp.tri(len(documents), dtype=bool)
    return jax.nn.dot_product_attention(q, k, v, mask=allowed[None, None])


def latent_decode(q_latent, q_rotary, cache, filled):
    width = q_latent.shape[-1]
    scores = (q_latent @ cache[:, :width].T + q_rotary @ cache[:, width:].T) / 12
    return jax.nn.softmax(jnp.where(jnp.arange(len(cache)) <= filled, scores, -jnp.inf)) @ cache[:, :width]


def late_interaction(queries, documents):
    return jnp.einsum("qd,ntd->nqt", queries, documents).max(-1).sum(-1)


def correlation(x, y):
    x, y = (each - each.mean(-1, keepdims=True) for each in (x, y))
    return (x * y).sum(-1) / jnp.sqrt((x * x).sum(-1) * (y * y).sum(-1))


def absmax_scaled_linear(x, w):
    scale = jnp.abs(x).max(-1, keepdims=True) / 448
    return jnp.square(jax.nn.relu((x / scale) @ w * scale))
