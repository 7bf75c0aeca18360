"""The workloads in JAX. Weights are arguments."""

import jax
import jax.numpy as jnp


def rms(x, g, eps=1e-6):
    return x * jax.lax.rsqrt(jnp.mean(jnp.square(x), axis=-1, keepdims=True) + eps) * g


def attend(q, k, v):
    """q: batch, token, head, d. k and v: batch, key, kv head, d."""
    b, t, heads, d = q.shape
    q = q.reshape(b, t, k.shape[2], -1, d)
    p = jax.nn.softmax(jnp.einsum("btkgd,bskd->bkgts", q, k) * d**-0.5, axis=-1)
    return jnp.einsum("bkgts,bskd->btkgd", p, v).reshape(b, t, heads, d)


def rmsnorm_linear(x, g, w):
    return rms(x, g) @ w


def swiglu(x, w_gate, w_up):
    return jax.nn.silu(x @ w_gate) * (x @ w_up)


def rmsnorm_mlp(x, g, w1, w2):
    h = x / jnp.sqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6) * g
    return (h @ w1) * (h @ w2)


def gqa_decode(q, k, v):
    return attend(q, k, v)


def gqa_decode_sdpa(q, k, v):
    return jax.nn.dot_product_attention(q, k, v)


def qknorm_attention(q, k, v, gq, gk):
    return attend(rms(q, gq), rms(k, gk), v)


def lora(x, w, a, b):
    return x @ w + 2.0 * (x @ a @ b)


def attention_prefill(q, k, v):
    n, d = q.shape[1], q.shape[-1]
    s = jnp.einsum("bthd,bshd->bhts", q, k) / jnp.sqrt(d)
    s = jnp.where(jnp.tril(jnp.ones((n, n), bool)), s, jnp.finfo(s.dtype).min)
    return jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(s, axis=-1), v)


def rope(t, cos, sin):
    lo, hi = jnp.split(t, 2, axis=-1)
    return jnp.concatenate([lo * cos - hi * sin, hi * cos + lo * sin], axis=-1)


def llama_block_decode(x, pos, k_cache, v_cache, g1, wq, wk, wv, wo, g2, wg, wu, wd):
    """Fixed-size cache, written in place at `pos`; later slots are masked."""
    _, slots, kv_heads, d = k_cache.shape
    h = rms(x, g1)
    q, k, v = ((h @ w).reshape(1, 1, -1, d) for w in (wq, wk, wv))
    angle = pos * 10000.0 ** (-jnp.arange(0, d, 2) / d)
    q, k = (rope(t, jnp.cos(angle), jnp.sin(angle)) for t in (q, k))
    k_cache = jax.lax.dynamic_update_slice_in_dim(k_cache, k, pos, axis=1)
    v_cache = jax.lax.dynamic_update_slice_in_dim(v_cache, v, pos, axis=1)
    s = jnp.einsum("btkgd,bskd->bkgts", q.reshape(1, 1, kv_heads, -1, d), k_cache) * d**-0.5
    p = jax.nn.softmax(jnp.where(jnp.arange(slots) <= pos, s, -jnp.inf), axis=-1)
    x = x + jnp.einsum("bkgts,bskd->btkgd", p, v_cache).reshape(x.shape) @ wo
    return x + swiglu(rms(x, g2), wg, wu) @ wd, k_cache, v_cache
