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
    chosen = torch.arange(logits.shape[-1]) == labels[:, None]
    return -(F.log_softmax(logits, dim=-1) * chosen).sum(-1)


def group_norm_silu(x, gain, shift):
    return F.silu(F.group_norm(x, 16, gain, shift))


def cosine_logits(images, texts):
    return F.normalize(images, dim=-1) @ F.normalize(texts, dim=-1).T / 0.07


def distillation_loss(student, teacher):
    log_p, log_q = F.log_softmax(teacher / 2, dim=-1), F.log_softmax(student / 2, dim=-1)
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def masked_mean_pooling(hidden, mask):
    weights = mask[..., None].to(hidden.dtype)
    return F.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


def add_then_norm(x, residual, gain):
    total = x + residual
    wide = total.float()
    normal = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
    return total, (normal * (1 + gain.float())).to(x.dtype)


def padded_cross_attention(q, packed_kv, padding):
    k, v = packed_kv.unflatten(-1, (2, 4, -1)).permute(2, 0, 3, 1, 4)
    q = q.unflatten(-1, (4, -1)).transpose(1, 2)
    return F.scaled_dot_product_attention(q, k, v, attn_mask=padding).transpose(1, 2).flatten(2)


def attention_with_lse(q, k, v):
    scores = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    top = scores.amax(-1, keepdim=True)
    weights = (scores - top).exp()
    total = weights.sum(-1, keepdim=True)
    return (weights / total) @ v, (top + total.log()).squeeze(-1)


def differential_attention(q1, k1, q2, k2, v):
    first, second = ((q @ k.transpose(-1, -2) / 8).softmax(-1) for q, k in ((q1, k1), (q2, k2)))
    return (first - 0.8 * second) @ v


def focal_loss(logits, targets):
    targets = targets.to(logits.dtype)
    likelihood = logits * targets - logits.clamp(min=0) - torch.log1p((-logits.abs()).exp())
    return (-((1 - likelihood.exp()) ** 2) * likelihood).mean(-1)


def packed_clamped_glu(x, w, bias):
    gate, up = F.linear(x, w, bias).chunk(2, dim=-1)
    gate, up = gate.clamp(max=7), up.clamp(-7, 7)
    return gate * torch.sigmoid(1.702 * gate) * (up + 1)


def channels_first_norm_projection(x, gain, w):
    centred = x - x.mean(1, keepdim=True)
    normal = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6) * gain[:, None, None]
    return F.mish(torch.einsum("bchw,oc->bohw", normal, w))
