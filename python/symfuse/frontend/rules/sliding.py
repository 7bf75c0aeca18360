"""Convolutions and pooling."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import Size, same

aten = torch.ops.aten

Numbers = Sequence[int]


def _floats(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        raise Unsupported("a window over integers is not compiled")
    return convert(tensor, widened(tensor.dtype))


def _for_each(values: Numbers | int, rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def _padded(image: torch.Tensor, before: Sequence[Size], after: Sequence[Size], fill: float = 0) -> Any:
    """In its last dimensions. A negative width cuts."""
    widths = [width for pair in reversed(list(zip(before, after, strict=True))) for width in pair]
    return image if all(same(width, 0) for width in widths) else functional.pad(image, widths, value=fill)


@rule(aten.convolution.default)
def _convolution(
    image: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    transposed: bool,
    extra: Numbers,
    groups: int,
) -> torch.Tensor:
    rank, wide = image.dim() - 2, (_floats(image), _floats(weight))
    stride, padding, dilation, extra = (
        _for_each(values, rank) for values in (stride, padding, dilation, extra)
    )
    if transposed:
        result = _transposed(*wide, stride, padding, dilation, extra, groups)
    else:
        result = _direct(*wide, stride, padding, dilation, groups)
    return convert(result if bias is None else result + _floats(bias).reshape(-1, *[1] * rank), image.dtype)


def _direct(
    image: torch.Tensor,
    weight: torch.Tensor,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    groups: int,
) -> torch.Tensor:
    rank = image.dim() - 2
    if rank < 3 or groups == 1:
        steps = map(list, (stride, padding, dilation))
        return emit(aten.convolution.default, image, weight, None, *steps, False, [0] * rank, groups)
    # IREE has no groups in three dimensions, so each plane of the weights meets the image's planes in turn.
    planes = _padded(image, [padding[0], 0, 0], [padding[0], 0, 0]).transpose(1, 2)
    count = (planes.shape[1] - dilation[0] * (weight.shape[2] - 1) - 1) // stride[0] + 1
    parts = (
        _direct(
            planes[:, tap * dilation[0] :: stride[0]][:, :count].flatten(0, 1),
            weight[:, :, tap],
            stride[1:],
            padding[1:],
            dilation[1:],
            groups,
        )
        for tap in range(weight.shape[2])
    )
    return functools.reduce(torch.add, parts).unflatten(0, (image.shape[0], count)).transpose(1, 2)


def _transposed(
    image: torch.Tensor,
    weight: torch.Tensor,
    stride: Numbers,
    padding: Numbers,
    dilation: Numbers,
    extra: Numbers,
    groups: int,
) -> torch.Tensor:
    """The results at one remainder of the stride, a *phase*, are a plain convolution with some taps."""
    rank, taps = len(stride), weight.shape[2:]
    if not all(isinstance(size, int) for size in weight.shape):
        raise Unsupported("a transposed convolution is compiled only for weights of a fixed shape")
    weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    reach = [(count - 1) * gap for count, gap in zip(taps, dilation)]
    is_even = all(gap == 1 and count % step == 0 for count, gap, step in zip(taps, dilation, stride))
    phases = _even_phases if is_even else _uneven_phases
    result = phases(image, weight, stride, dilation, groups)
    result = result.permute(0, 1, *(dim for n in range(rank) for dim in (2 + rank + n, 2 + n)))
    for dim in range(2, 2 + rank):
        result = result.flatten(dim, dim + 1)
    # Beyond the last tap, the phases hold `step - 1 - span % step` zeros.
    after = [
        more - cut - (step - 1 - span % step) for more, cut, step, span in zip(extra, padding, stride, reach)
    ]
    return _padded(result, [-cut for cut in padding], after)


def _even_phases(image: Any, weight: Any, stride: Numbers, dilation: Numbers, groups: int) -> torch.Tensor:
    """Batch, channel, the phases and the positions. With as many taps each, phases are just more channels."""
    rank = len(stride)
    digits = [size for count, step in zip(weight.shape[2:], stride) for size in (count // step, step)]
    split = weight.reshape(groups, -1, weight.shape[1], *digits)
    merged = split.permute(0, *range(4, 3 + 2 * rank, 2), 1, 2, *range(3, 3 + 2 * rank, 2))
    turned = merged.flatten(0, rank + 1).flip(list(range(2, 2 + rank)))
    result = _direct(image, turned, [1] * rank, [count - 1 for count in digits[::2]], dilation, groups)
    return result.unflatten(1, (groups, *stride, -1)).movedim(rank + 2, 2).flatten(1, 2)


def _uneven_phases(image: Any, weight: Any, stride: Numbers, dilation: Numbers, groups: int) -> torch.Tensor:
    """As `_even_phases`, one at a time. Filling the taps up with zeros would turn an infinity into NaN."""
    rank, taps = len(stride), weight.shape[2:]
    lags = [(count - 1) * gap // step for count, gap, step in zip(taps, dilation, stride)]
    shape = [image.shape[0], weight.shape[0], *(size + lag for size, lag in zip(image.shape[2:], lags))]
    commons = list(map(math.gcd, stride, dilation))
    parts = []
    for phase in itertools.product(*map(range, stride)):
        own = [
            [tap for tap in range(count) if tap * gap % step == rest]
            for count, gap, step, rest in zip(taps, dilation, stride, phase)
        ]
        if not all(own):
            parts.append(image.new_zeros(shape))
            continue
        picks = (slice(used[0], None, step // common) for used, step, common in zip(own, stride, commons))
        turned = weight[:, :, *picks].flip(list(range(2, 2 + rank)))
        gaps = [gap // common for gap, common in zip(dilation, commons)]
        spans = [(len(used) - 1) * gap for used, gap in zip(own, gaps)]
        before = [used[0] * gap // step for used, gap, step in zip(own, dilation, stride)]
        after = [lag - span - first for lag, span, first in zip(lags, spans, before)]
        parts.append(_padded(_direct(image, turned, [1] * rank, spans, gaps, groups), before, after))
    return torch.stack(parts, 2).unflatten(2, stride)


def _overhang(
    sizes: Sequence[Size], window: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers
) -> list[Size]:
    """How far past the padding the last window of `ceil_mode` reaches. It must start before that padding."""
    found = []
    for size, taps, step, pad, gap in zip(sizes, window, stride, padding, dilation):
        room = size + 2 * pad - gap * (taps - 1) - 1
        more = -room % step
        found.append(more if room + more < size + pad else 0)
    return found


def _in_planes(op: Any, image: torch.Tensor, *steps: Numbers) -> torch.Tensor:
    """Pools a batch of images or volumes. A volume is pooled in its planes, and then across them."""
    if len(steps[0]) == 2:
        return op(image, *map(list, steps))
    planes = op(image.flatten(1, 2), *(list(values[1:]) for values in steps))
    columns = planes.unflatten(1, image.shape[1:3]).flatten(3, 4)
    return op(columns, *([values[0], 1] for values in steps)).unflatten(3, planes.shape[2:])


def _max_pool(
    rank: int,
    image: torch.Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> torch.Tensor:
    if image.dim() == rank + 1:
        return _max_pool(rank, image.unsqueeze(0), window, stride, padding, dilation, ceil_mode).squeeze(0)
    window, stride, padding, dilation = (
        _for_each(n, rank) for n in (window, stride or window, padding, dilation)
    )
    more = _overhang(image.shape[2:], window, stride, padding, dilation) if ceil_mode else [0] * rank
    padded = _padded(_floats(image), padding, [pad + extra for pad, extra in zip(padding, more)], -math.inf)

    def pool(planes: torch.Tensor, taps: Numbers, steps: Numbers, gaps: Numbers) -> Any:
        return emit(aten.max_pool2d.default, planes, taps, steps, [0, 0], gaps, False)

    return convert(_in_planes(pool, padded, window, stride, dilation), image.dtype)


def _average_pool(
    rank: int,
    image: torch.Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> torch.Tensor:
    if image.dim() == rank + 1:
        options = ceil_mode, count_include_pad, divisor_override
        return _average_pool(rank, image.unsqueeze(0), window, stride, padding, *options).squeeze(0)
    window, stride, padding = (_for_each(values, rank) for values in (window, stride or window, padding))
    more = _overhang(image.shape[2:], window, stride, padding, [1] * rank) if ceil_mode else [0] * rank
    padded = _padded(_floats(image), padding, [pad + extra for pad, extra in zip(padding, more)])

    def pool(planes: torch.Tensor, taps: Numbers, steps: Numbers) -> Any:
        return emit(aten.avg_pool2d.default, planes, taps, steps, [0, 0], False, True, 1)

    sums, divisor = _in_planes(pool, padded, window, stride), divisor_override or 1
    for dim, (taps, step, pad) in enumerate(zip(window, stride, padding) if not divisor_override else ()):
        margin = pad * count_include_pad
        starts = torch.arange(sums.shape[2 + dim]) * step - pad
        counts = (starts + taps).clamp(max=image.shape[2 + dim] + margin) - starts.clamp(min=-margin)
        is_whole = margin == pad and same(more[dim], 0)
        divisor = divisor * (taps if is_whole else counts.reshape(-1, *[1] * (rank - 1 - dim)))
    return convert(sums / divisor, image.dtype)


rule(aten.max_pool2d.default)(functools.partial(_max_pool, 2))
rule(aten.max_pool3d.default)(functools.partial(_max_pool, 3))
rule(aten.avg_pool2d.default)(functools.partial(_average_pool, 2))
rule(aten.avg_pool3d.default)(functools.partial(_average_pool, 3))
