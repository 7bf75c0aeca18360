"""Each rule of the front end against eager PyTorch. A test compiles one graph with many results."""

import math

import pytest
import torch
import torch.nn.functional as F

from support.eager import assert_as_eager

SPECIAL = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    -2.5,
    3,
    -3,
    0.1,
    7,
    100,
    -100,
    math.inf,
    -math.inf,
    math.nan,
]
slow = pytest.mark.slow


def pairs(values, dtype):
    """Every value beside every other."""
    grid = torch.tensor(values).to(dtype)
    return grid.repeat_interleave(len(values)), grid.repeat(len(values))


def applied(names, *operands):
    return {name: (getattr(torch, name, None) or getattr(F, name))(*operands) for name in names.split()}


def test_unsigned_bytes():
    def program(a, b, signed, real):
        return applied("add sub mul maximum lt ge bitwise_xor true_divide", a, b) | {
            "scaled": a / 255,
            "sum": a.sum(),
            "largest": a.view(7, 7).amax(0),
            "position": a.view(7, 7).argmax(0),
            "threshold": a > 130,
            "halved": a // 2,
            "shifted": a >> 3,
            "mixed": a + signed,
            "filled": a.masked_fill(b > 127, 200),
            "joined": torch.cat([a, real]),
            "narrowed": real.to(torch.uint8),
            "moved": a.view(7, 7).t().contiguous(),
        }

    a, b = pairs([0, 1, 2, 127, 128, 200, 255], torch.uint8)
    assert_as_eager(program, (a, b, b.to(torch.int8), a.float() + 0.5))


def test_promotion():
    def program(flag, small, whole, half, real, single):
        return {
            "flags add": flag + flag,
            "flag times number": flag * 2.5,
            "flags sum": flag.sum(),
            "small wraps": small * 100,
            "small sums wide": (small * 20).sum(),
            "whole over whole": whole / 4,
            "whole against fraction": whole < 2.5,
            "whole root": whole.abs().sqrt(),
            "half and whole": half + whole,
            "half times number": half * 0.1,
            "half plus number": half + 0.1,
            "half against number": half == 0.1,
            "half and single number": half * single,
            "half and real": half * real,
            "chosen": torch.where(flag, whole, 0.5),
            "no choice": torch.where(flag[:, None], real, real),
            "clamped": whole.clamp(-1.5, 1.5),
            "round trip": real - real.bfloat16().float(),
            "truth": real.bool(),
            "double": real.double() + 1e-12,
        }

    whole = torch.arange(-6, 6)
    real = whole * 0.1
    arguments = whole > 0, whole.to(torch.int8), whole, real.bfloat16(), real, torch.tensor(0.3).double()
    assert_as_eager(program, arguments, tolerance=1e-15)


@pytest.mark.parametrize(
    "dtype", [torch.float32, *(pytest.param(dtype, marks=slow) for dtype in (torch.bfloat16, torch.float64))]
)
def test_special_values_in_arithmetic(dtype):
    def program(a, b):
        unary = (
            "abs neg sign floor ceil round trunc relu isnan isinf isfinite reciprocal logical_not nan_to_num"
        )
        binary = "div maximum minimum eq ne lt ge remainder fmod floor_divide logical_and"
        return applied(unary, a) | applied(binary, a, b) | {"clamp": a.clamp(-1, 2)}

    assert_as_eager(program, pairs(SPECIAL, dtype))


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_special_values_in_functions(dtype):
    def program(a, b):
        names = "exp exp2 expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid"
        names += " sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
        powers = {exponent: a**exponent for exponent in (0, 2, 3, -1, -2, 0.25, 1.5, 11)}
        finite = a.nan_to_num(0, 9, -9)
        activations = applied("gelu silu elu softplus mish hardswish leaky_relu logsigmoid", finite)
        return applied(names, a) | powers | activations | {"pow": a**b, "of three": 3**a, "angle": a.atan2(b)}

    assert_as_eager(program, pairs(SPECIAL, dtype))


@pytest.mark.parametrize("dtype", [torch.int64, pytest.param(torch.int8, marks=slow)])
def test_integers(dtype):
    def program(a, b):
        divisor = torch.where(b == 0, 5, b)
        return (
            applied("floor_divide remainder fmod", a, divisor)
            | applied("bitwise_left_shift bitwise_right_shift minimum", a, b)
            | applied("abs sign bitwise_not square", a)
            | {"truncated": a.div(divisor, rounding_mode="trunc"), "product": a.view(8, 8) @ b.view(8, 8)}
        )

    assert_as_eager(program, pairs([0, 1, -1, 3, -7, 64, 127, -128], dtype))


def test_integers_at_the_ends_of_their_types():
    def program(*tensors):
        return [part for x in tensors for part in (-x, x // 3, x // -7)]

    ends = [torch.iinfo(dtype) for dtype in (torch.int8, torch.int32, torch.int64)]
    tensors = (
        torch.tensor([it.min, it.min + 1, it.max - 2, -7], dtype=getattr(torch, it.dtype)) for it in ends
    )
    assert_as_eager(program, tuple(tensors))


def test_a_remainder_of_sizes_has_its_divisors_sign():
    def program(x):
        return F.pad(x, (0, -x.shape[1] % 4)) + x.shape[1] % -3

    assert_as_eager(program, (torch.randn(2, 9),), (torch.randn(2, 14),), dynamic=True)


def test_reductions_with_ties_and_nan():
    def program(x):
        return {
            "argmax": x.argmax(1),
            "argmin": x.argmin(0, keepdim=True),
            "argmax of all": x[2:].argmax(),
            **dict(zip(("max", "its position"), x.max(1))),
            "amin": x.amin(1),
            "any": (x > 1).any(0),
            "all": (x > -2).all(1),
            "prod": x[:, :5].prod(1),
            "mean": x.mean(1),
            "cumsum": x.cumsum(1),
            "count": (x > 0).cumsum(0),
            "var": x.var(1),
        }

    x = torch.randint(-2, 3, (6, 40)).float()
    x[0, 7] = x[0, 9] = math.nan
    x[1], x[3] = -math.inf, 2
    assert_as_eager(program, (x,))


def test_deviations_keep_their_range():
    def program(x):
        return x.std(-1) / x.amax(-1), x.std(0, correction=0) / 1e25, x[2:].var(-1), x[:, :1].std(-1)

    noise = torch.randn(64)
    assert_as_eager(program, (torch.stack([noise * 1e25, noise * 1e-25, noise + 1e5, noise * 0 + 0.1]),))


def test_scalars_and_empty_tensors():
    def program(scalar, empty, weight, bias):
        return {
            **applied("softmax log_softmax sum amax argmax cumsum logsumexp", scalar, 0),
            **applied("sum prod mean any all softmax", empty, 1),
            "linear": F.linear(empty, weight, bias),
            "joined": torch.cat([torch.tensor([]), bias, bias[:0]]),
            "padded": F.pad(empty, (1, 1), value=3),
        }

    assert_as_eager(program, (torch.tensor(2.0), torch.randn(4, 0), torch.randn(6, 0), torch.randn(6)))


def moves(x):
    updated = x.clone()
    updated[:, 1:3] = 7
    updated[-1] *= 2
    parts = {
        "flipped": x.flip(0, 2),
        "strided": x[:, 1::2, -3:],
        "repeated": x.repeat(2, 1, 2),
        "padded": F.pad(x, (2, -1, 0, 1), value=-1),
        "reflected": F.pad(x, (2, 1), mode="reflect"),
        "rolled": x.roll(2, 1),
        "lower": x.tril(),
        "stacked": torch.stack(x.chunk(2, -1), 1),
        "regrouped": x.transpose(0, 1).reshape(-1, 3),
        "updated": updated,
        "counted": x + torch.arange(x.shape[1])[:, None] / x.shape[1] ** 0.5,
    }
    return {name: part + 1 for name, part in parts.items()}


def test_moves():
    assert_as_eager(moves, (torch.randn(3, 5, 6),))


@slow
def test_moves_at_any_size():
    calls = [(torch.randn(batch, length, 6),) for batch, length in ((3, 5), (4, 9))]
    for (x,) in calls:
        torch._dynamo.mark_static(x, 2)
    assert_as_eager(moves, *calls, dynamic=True)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=slow)])
def test_reads_through_indices(dynamic):
    def program(x, at):
        return {
            "rows": F.embedding(at, x[0]),
            "from the end": x[-at - 1],
            "inner": x[:, at],
            "together": x[:, at, at[0]],
            "apart": x[at, :, at],
            "selected": x.index_select(2, at[0].int()),
            "gathered": x[0].gather(1, at),
            "bytes": (x * 9).abs().to(torch.uint8)[at].float(),
            "hot": F.one_hot(at, 4),
            "loss": F.cross_entropy(x[0], at.flatten()[:5], ignore_index=1),
            "masked": x.index_put((x[:, :, 0] > 0,), torch.tensor(2.0)),
        }

    assert_as_eager(program, (torch.randn(4, 5, 6), torch.tensor([[3, 0, 1], [1, 2, 2]])), dynamic=dynamic)


@slow
def test_windows_and_norms():
    def program(x, w, mean):
        return {
            "strided": F.conv2d(x, w, mean, stride=2, padding=1),
            "grouped": F.conv2d(x, w[:, :2], groups=2, dilation=2),
            "depthwise": F.conv2d(x, w[:, :1], groups=4, padding=(0, 1)),
            "line": F.conv1d(x[:, :, 0], w[:, :, 0], padding=2),
            "grouped line": F.conv1d(x[:, :, 0], w[:, :1, 0], groups=4),
            "volume": F.conv3d(x[:, None], w[:, None], stride=(1, 2, 1)),
            "largest": F.max_pool2d(x - 9, 3, 2, 1),
            "average": F.avg_pool2d(x, 3, 2, 1),
            "global": F.adaptive_avg_pool2d(x, 1),
            "halved": F.adaptive_avg_pool2d(x, 4),
            "batch": F.batch_norm(x, mean, mean.abs() + 1, mean, mean),
            "group": F.group_norm(x, 2, mean, mean),
            "instance": F.instance_norm(x),
            "layer": F.layer_norm(x, (8, 8)),
            "unit": F.normalize(x),
            **{mode: F.interpolate(x, (11, 5), mode=mode) for mode in ("nearest", "bilinear", "bicubic")},
        }

    assert_as_eager(program, (torch.randn(2, 4, 8, 8), torch.randn(4, 4, 3, 3), torch.randn(4)))
