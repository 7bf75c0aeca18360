"""Seeded random PyTorch programs, which reuse values, compare them, view them and mix their types.

Inputs are few small multiples of a half, so they tie, cancel and sit on thresholds. A value is *exact* while
no order of evaluation could round it. Only exact values reach a comparison, so eager PyTorch's answer is the
only right one. A rounded value is compared only with its own extreme, which it must meet.
"""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F

TYPES = [torch.float32] * 4 + [torch.float64, torch.float16, torch.bfloat16]
TYPES += [torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool]
_LARGEST, _FINEST = 256, 16

# Of these two tables, the first keeps a rounding error small, and the second needs exact operands.
CONTINUOUS = {
    "add": lambda a, b: a + b,
    "subtract twice": lambda a, b: torch.sub(a, b, alpha=2),
    "maximum": lambda a, b: torch.maximum(a, b),
    "scale": lambda a: a * -0.5,
    "from three": lambda a: 3 - a,
    "relu": lambda a: a.relu(),
    "clamp": lambda a: a.clamp(-1, 1.5),
    "sum": lambda a: a.sum(-1, keepdim=True),
    "amax": lambda a: a.amax(0),
    "above the least": lambda a: a - a.amin(-1, keepdim=True),
    "transpose": lambda a: a.transpose(0, -1),
    "tail": lambda a: a[..., 1:],
    "alternate rows": lambda a: a[::2],
    "last row": lambda a: a[-1],
    "flatten": lambda a: a.flatten(0, 1),
    "broadcast": lambda a: a.unsqueeze(0).expand(2, *a.shape),
    "flip": lambda a: a.flip(-1),
    "join": lambda a, b: torch.cat([a, b], -1),
    "pad": lambda a: F.pad(a, (1, 0), value=1),
    "overwrite": lambda a, b: a.select_scatter(b.to(a.dtype)[0], 0, -1),
}
DECIDING = {
    "multiply": lambda a, b: a * b,
    "matmul": lambda a, b: a @ b.to(a.dtype).transpose(-1, -2),
    "less": lambda a, b: a < b,
    "equal": lambda a, b: a == b,
    "threshold": lambda a: a >= 0.5,
    "is the largest": lambda a: a == a.amax(-1, keepdim=True),
    "choose": lambda a, b, c: torch.where(a > 0, b, c),
    "fill": lambda a, b: a.masked_fill(b == 0, 1),
    "both": lambda a, b: torch.logical_and(a, b),
    "bits": lambda a, b: a ^ b,
    "floor": lambda a: a.floor(),
    "round": lambda a: a.round(),
    "floor divide": lambda a: a // 2,
    "remainder": lambda a: a % -3,
    "any": lambda a: a.any(-1),
    "argmax": lambda a: a.argmax(-1, keepdim=True),
    "cumsum": lambda a: a.cumsum(-1),
    "gather": lambda a, b: a.gather(-1, b.argmin(-1, keepdim=True) % a.shape[-1]),
    "to float": lambda a: a.float(),
    "to bfloat16": lambda a: a.bfloat16(),
    "to int": lambda a: a.int(),
    "to bytes": lambda a: a.long().to(torch.uint8),
}
ROUNDING = {
    "tanh": lambda a: (a.float() * 0.3).tanh(),
    "gelu": lambda a: F.gelu(a.float()),
    "softmax": lambda a: a.float().softmax(-1),
    "logsumexp": lambda a: a.float().logsumexp(-1, keepdim=True),
    "mean": lambda a: a.float().mean(-1, keepdim=True),
    "deviation": lambda a: a.float().std(-1, correction=0, keepdim=True),
    "layer norm": lambda a: F.layer_norm(a.float(), a.shape[-1:], eps=0.5),
    "gate": lambda a, b: a.float().sigmoid() * b.float().tanh(),
    "attend": lambda a, b: F.scaled_dot_product_attention(*[a.float().tanh()] * 3, b[..., :1] > 0),
    "meets its peak": lambda a: (a.float() * 0.3 >= (a.float() * 0.3).amax(-1, keepdim=True)).any(-1),
}
OPERATIONS = CONTINUOUS | DECIDING | ROUNDING


@dataclass(frozen=True)
class Program:
    """Each step names an operation and the positions of its operands among the inputs and earlier steps."""

    inputs: tuple
    steps: tuple
    results: tuple

    def function(self):
        steps, results = [(OPERATIONS[name], operands) for name, operands in self.steps], self.results

        def program(*inputs):
            values = list(inputs)
            for operation, operands in steps:
                values.append(operation(*[values[position] for position in operands]))
            return {position: values[position] for position in results}

        return program

    def __str__(self):
        lines = [f"{tensor.dtype} {tuple(tensor.shape)}, strides {tensor.stride()}" for tensor in self.inputs]
        lines += [f"{name} {operands}" for name, operands in self.steps]
        return "\n".join(f"{position}: {line}" for position, line in enumerate(lines))


def _input(chance, shape):
    dtype, generator = chance.choice(TYPES), torch.Generator().manual_seed(chance.getrandbits(32))
    shape = [1 if chance.random() < 0.1 else size for size in shape]
    values = torch.randint(-4, 5, shape, generator=generator)
    tensor = (values / 2 if dtype.is_floating_point else values).to(dtype)
    layouts = [
        tensor,
        tensor,
        tensor.mT.contiguous().mT,
        torch.cat([tensor, tensor], -1)[..., 1 : shape[-1] + 1],
    ]
    return chance.choice(layouts)


def _is_exact(operation, operands, value):
    if not value.is_floating_point():
        return True
    wide = operation(*(tensor.double() if tensor.is_floating_point() else tensor for tensor in operands))
    return torch.equal(value.double(), wide.double()) and not (value.double() * _FINEST).frac().any()


def random_program(seed, length=14):
    chance = random.Random(seed)
    shape = [chance.choice([2, 3, 5, 8, 17]) for _ in range(chance.choice([2, 2, 3]))]
    values = [_input(chance, shape) for _ in range(3)]
    exact, steps = [True] * len(values), []
    while len(steps) < length:
        name, operation = chance.choice(list(OPERATIONS.items()))
        recent = range(1, len(values) + 1)
        positions = tuple(chance.choices(range(len(values)), recent, k=operation.__code__.co_argcount))
        operands, is_exact = [values[at] for at in positions], all(exact[at] for at in positions)
        if not is_exact and (name in DECIDING or name in ("attend", "overwrite")):
            continue
        try:
            value = operation(*operands)
            is_exact = is_exact and name not in ROUNDING and _is_exact(operation, operands, value)
        except (RuntimeError, IndexError, TypeError):  # These operands do not suit the operation.
            continue
        is_tame = value.dim() and 0 < value.numel() < 4096 and value.double().abs().max() <= _LARGEST
        if is_tame and (is_exact or value.dtype in (torch.float32, torch.bool)):
            values.append(value)
            exact.append(is_exact or value.dtype == torch.bool)
            steps.append((name, positions))
    used = {position for _, positions in steps for position in positions}
    results = (at for at in range(3, len(values)) if at not in used or chance.random() < 0.15)
    return Program(tuple(values[:3]), tuple(steps), tuple(results))
