"""Programs in PyTorch that the optimizer was not designed around. Weights are arguments."""

import torch
import torch.nn.functional as F


def layernorm_gelu_linear(x, gain, shift, w, bias):
    return F.gelu(F.linear(F.layer_norm(x, x.shape[-1:], gain, shift), w, bias))


def sliding_window_attention(q, k, v):
    position = torch.arange(q.shape[-2])
    behind = position[:, None] - position[None, :]
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    return scores.masked_fill((behind < 0) | (behind >= 48), float("-inf")).softmax(-1) @ v


def soft_capped_attention(q, k, v):
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], dim=1) for each in (k, v))
    scores = 30 * torch.tanh(q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5 / 30)
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    scores = scores.masked_fill(future, torch.finfo(scores.dtype).min)
    return F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype) @ v


def cross_entropy(logits, labels):
    return F.cross_entropy(logits, labels.long(), reduction="none")


def group_norm_silu(x, gain, shift):
    return F.silu(F.group_norm(x, 16, gain, shift))
