"""What a served model computes, in PyTorch. Weights are arguments.

A function whose name ends in `_sdpa` is the same model through PyTorch's fused attention.
"""

import torch
import torch.nn.functional as F

HIDDEN_KEY = float("-inf")
WINDOW, CAP = 1024, 30.0
LATENT = 512


def normalized(x, gain):
    wide = x.float()
    return gain * (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


def rotated(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin


def linear(x, w):
    return F.linear(x, w)


def norm_qkv(x, gain, w):
    return F.linear(normalized(x, gain), w)


def norm_gated(x, gain, w_gate, w_up):
    h = normalized(x, gain)
    return F.silu(F.linear(h, w_gate)) * F.linear(h, w_up)


def down(h, w, residual):
    return residual + F.linear(h, w)


def int8(x, w, scales):
    return F.linear(x, w.to(x.dtype)) * scales


def int4(x, pairs, scales):
    """Two weights a byte, the first in the low half, with a scale for each run of a row."""
    levels = torch.stack([pairs & 15, pairs >> 4], -1).reshape(*scales.shape, -1)
    return F.linear(x, ((levels.to(x.dtype) - 8) * scales.unsqueeze(-1)).flatten(1))


def linear_logsumexp(x, w):
    logits = F.linear(x, w).float()
    peak = logits.amax(-1)
    return peak + (logits - peak.unsqueeze(-1)).exp().sum(-1).log()


def weighted(scores, values):
    return scores.softmax(-1).to(values.dtype) @ values


def attention(q, k, v, visible=None):
    """The query heads that share keys are rows of one product."""
    scores = (q.reshape(*k.shape[:2], -1, q.shape[-1]) @ k.transpose(-1, -2)).float() * q.shape[-1] ** -0.5
    return weighted(scores if visible is None else scores.masked_fill(~visible, HIDDEN_KEY), v).reshape(
        q.shape
    )


def attention_sdpa(q, k, v, causal=False):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] > k.shape[1])


def causal(q, k, v):
    return attention_sdpa(q, k, v, causal=True)


causal_sdpa = causal
full = full_sdpa = attention_sdpa


def latent(q, cache):
    return weighted((q @ cache.transpose(-1, -2)).float() * q.shape[-1] ** -0.5, cache[..., :LATENT])


def windowed_softcap(q, k, v):
    position = torch.arange(q.shape[-2], device=q.device)
    age = position.unsqueeze(1) - position
    scores = CAP * ((q @ k.transpose(-1, -2)).float() * q.shape[-1] ** -0.5 / CAP).tanh()
    return weighted(scores.masked_fill(age < 0, HIDDEN_KEY).masked_fill(age >= WINDOW, HIDDEN_KEY), v)


def add_norm(x, y, gain):
    return x + y, normalized(x + y, gain)


def layer_norm(x, gain, bias):
    return F.layer_norm(x, gain.shape, gain, bias)


def softmax(x):
    return x.softmax(-1)


def norm_rope(q, gain, cos, sin):
    return rotated(normalized(q, gain).transpose(1, 2), cos, sin).contiguous()


def greedy_head(x, gain, w):
    return tuple(norm_qkv(x, gain, w).float().max(-1))


def cross_entropy(logits, labels):
    return -logits.float().log_softmax(-1).gather(1, labels.long().unsqueeze(1)).squeeze(1)


def paged(q, k_pages, v_pages, table, unused):
    k, v = (pages[table].flatten(1, 2).transpose(1, 2) for pages in (k_pages, v_pages))
    position = torch.arange(k.shape[2], device=q.device)
    return attention(q, k, v, position < k.shape[2] - unused.reshape(-1, 1, 1, 1))


def experts(x, chosen, shares, w_gate, w_up, w_down):
    gate, up = (torch.einsum("tk,tenk->ten", x, w[chosen]) for w in (w_gate, w_up))
    return (torch.einsum("ten,tekn->tek", F.silu(gate) * up, w_down[chosen]) * shares.unsqueeze(-1)).sum(1)


def convolution(x, w, bias):
    return F.conv2d(x, w, bias, padding=1).relu()


def by_heads(x, width):
    return x.unflatten(-1, (-1, width)).transpose(1, 2)


def in_runs(values, length):
    return [values[first : first + length] for first in range(0, len(values), length)]


def decoder(x, cos, sin, last_gain, w_words, layers):
    """A layer with a cache attends to that, which already holds the new row."""
    rows = []
    for gain, w_q, w_k, w_v, w_o, next_gain, w_gate, w_up, w_down, *cache in layers:
        h = normalized(x, gain)
        q, k, v = (by_heads(F.linear(h, w), cos.shape[-1]) for w in (w_q, w_k, w_v))
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        rows += k.contiguous(), v.contiguous()
        mixed = attention_sdpa(q, *cache) if cache else causal(q, k, v)
        x = down(mixed.transpose(1, 2).flatten(2), w_o, x)
        x = down(norm_gated(x, next_gain, w_gate, w_up), w_down, x)
    return norm_qkv(x[:, -1], last_gain, w_words), *rows


def model_decode(*arguments):
    return decoder(*arguments[:5], in_runs(arguments[5:], 11))


def model_prefill(*arguments):
    return decoder(*arguments[:5], in_runs(arguments[5:], 9))


def model_bert(x, *weights):
    for layer in in_runs(weights, 16):
        *projections, output, norm, up, back, last_norm = in_runs(layer, 2)
        mixed = attention_sdpa(*(by_heads(F.linear(x, *pair), 64) for pair in projections))
        x = layer_norm(x + F.linear(mixed.transpose(1, 2).flatten(2), *output), *norm)
        x = layer_norm(x + F.linear(F.gelu(F.linear(x, *up)), *back), *last_norm)
    return x
