"""Windows, gathers, orders and scans against eager PyTorch. None of them may fall back to IREE."""

import json
import math

import pytest
import torch
import torch.nn.functional as F

from support.eager import assert_as_eager

slow = pytest.mark.slow


def network(x, first, depth, mix, down):
    h = F.conv2d(x, first, padding=1).relu()
    h = h + F.conv2d(F.silu(F.conv2d(h, depth, padding=2, groups=12)), mix)
    return F.conv2d(F.max_pool2d(h, 3, 2, 1), down, stride=2, padding=2, dilation=2)


def network_arguments(batch=2, height=19, width=13):
    shapes = (batch, 3, height, width), (12, 3, 3, 3), (12, 1, 5, 5), (12, 12, 1, 1), (10, 12, 3, 3)
    return tuple(torch.randn(shape) / 3 for shape in shapes)


def test_a_network_of_windows():
    assert_as_eager(network, network_arguments())


@slow
def test_a_network_at_run_time_sizes():
    calls = [network_arguments(*sizes) for sizes in ((2, 19, 13), (3, 40, 9), (5, 6, 70))]
    for dim in (0, 2, 3):
        torch._dynamo.mark_dynamic(calls[0][0], dim)
    assert_as_eager(network, *calls)


def test_a_transposed_convolution_spreads_no_infinity():
    def program(x, w):
        return {
            "even": F.conv_transpose2d(x, w[..., :2, :2], stride=2),
            "odd": F.conv_transpose1d(x[:, :, 1], w[:, :, 0], stride=2, padding=1, output_padding=1),
        }

    x = torch.randn(2, 4, 5, 6)
    x[0, 1, 1, 2] = math.inf
    assert_as_eager(program, (x, torch.rand(4, 3, 3, 3)))


@slow
def test_transposed_and_grouped_convolutions():
    def program(x, w, bias):
        return {
            "four taps": F.conv_transpose2d(x, w, bias, stride=2, padding=1),
            "grouped": F.conv_transpose2d(x, w[..., :3, :2], stride=(2, 1), groups=2, output_padding=(1, 0)),
            "dilated": F.conv_transpose1d(x[:, :, 0], w[:, :, 0], stride=4, dilation=2, padding=3),
            "coprime": F.conv_transpose1d(x[:, :, 0], w[:, :, 0], stride=3, dilation=2, output_padding=2),
            "one tap": F.conv_transpose1d(x[:, :, 0], w[:, :, 0, :1], stride=3),
            "volume": F.conv_transpose3d(x[:, None], w[:1, :, None].repeat(1, 1, 2, 1, 1), stride=2),
            "grouped volume": F.conv3d(x[None], w[:, None], stride=(2, 1, 2), padding=1, groups=2),
            "reflected": F.conv2d(F.pad(x, (2, 2, 1, 1), mode="reflect"), w.transpose(0, 1)),
            "upsampled": F.conv2d(F.interpolate(x, scale_factor=2), w.transpose(0, 1), padding=1),
            "joined": F.conv2d(torch.cat([x[:, :1], x[:, 1:].exp()], 1), w.transpose(0, 1), padding=1),
        }

    assert_as_eager(program, (torch.randn(2, 4, 7, 6), torch.randn(4, 3, 4, 4), torch.randn(3)))


@slow
def test_pools():
    def program(x):
        return {
            "ceil": F.max_pool2d(x, 3, 2, ceil_mode=True),
            "dilated": F.max_pool2d(x[0], (2, 3), (1, 2), 1, dilation=2, ceil_mode=True),
            "line": F.max_pool1d(x[0], 4, 3, 2),
            "volume": F.max_pool3d(x, (2, 3, 2), (1, 2, 2), (1, 1, 0)),
            "inner mean": F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            "ceil mean": F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            "divisor": F.avg_pool2d(x, 2, divisor_override=3),
            "line mean": F.avg_pool1d(x[0], 5, 2, 2),
            "volume mean": F.avg_pool3d(x, 2, 1, 1, count_include_pad=False),
        }

    x = torch.randn(2, 5, 8, 10)
    x[0, 0, 3, 3] = math.nan
    assert_as_eager(program, (x,))


def with_ties_and_nan(rows, length):
    x = torch.randint(-9, 9, (rows, length)).float()
    x[0] = -math.inf
    x[1, [length // 2, length - 1]] = math.nan
    x[2, length - 1] = math.inf
    return x


def test_positions_go_to_the_first_of_equals_and_to_nan():
    def program(x, w):
        return {"greatest": x.max(1), "least": x.argmin(1), "head": (x[3:, :8] @ w).max(1)}

    assert_as_eager(program, (with_ties_and_nan(6, 5001), torch.randint(3, (8, 7001)).float()))


@pytest.mark.parametrize("largest", [True, pytest.param(False, marks=slow)])
@pytest.mark.parametrize(
    ("count", "length"), [(11, 5001), pytest.param(1, 9, marks=slow), pytest.param(7, 7, marks=slow)]
)
def test_top_k_is_the_start_of_a_stable_sort(count, length, largest):
    x = with_ties_and_nan(5, length)
    compiled = torch.compile(
        lambda x: x.topk(count, largest=largest), backend="symfuse", options={"strict": True}
    )
    expected = [part[:, :count] for part in x.sort(descending=largest, stable=True)]
    torch.testing.assert_close(list(compiled(x)), expected, equal_nan=True)


def test_scans():
    def program(x, counts):
        return {"rows": x.softmax(1).cumsum(1), "down": (1 + x / 99).cumprod(0), "counts": counts.cumsum(0)}

    assert_as_eager(program, (torch.randn(21, 4099), torch.randint(1 << 40, (37,))))


def test_a_long_running_sum_loses_no_digits():
    x = torch.rand(1 << 20)
    sums = torch.compile(lambda x: x.cumsum(0), backend="symfuse", options={"strict": True})(x)
    torch.testing.assert_close(sums, x.double().cumsum(0).float(), rtol=3e-7, atol=0)


def paged(q, keys, values, table, lengths):
    k, v = (pages[table].flatten(1, 2) for pages in (keys, values))
    hidden = torch.arange(k.shape[1]) >= lengths[:, None, None]
    return (q @ k.mT).masked_fill(hidden, -math.inf).softmax(-1) @ v


def paged_arguments(lengths, pages=40):
    table = torch.randint(-50, 50, (len(lengths), pages))
    return torch.randn(len(lengths), 3, 16), *torch.randn(2, 50, 8, 16), table, torch.tensor(lengths)


def test_a_paged_cache():
    assert_as_eager(paged, paged_arguments([1, 320, 77, 999]), paged_arguments([0, 8, 9, -5]))


def experts(x, router, up, down):
    shares, ids = F.linear(x, router).softmax(-1).topk(2)
    hidden = F.silu(torch.einsum("tk,tenk->ten", x, up[ids]))
    return (torch.einsum("ten,tekn->tek", hidden, down[ids]) * shares[..., None]).sum(1)


def expert_arguments(tokens):
    return torch.randn(tokens, 96), torch.randn(5, 96), torch.randn(5, 72, 96) / 9, torch.randn(5, 96, 72) / 9


@pytest.mark.parametrize("tokens", [pytest.param(2, marks=slow), 301])
def test_experts(tokens):
    assert_as_eager(experts, expert_arguments(tokens))


@slow
def test_indices_at_run_time_sizes(tmp_path):
    assert_as_eager(experts, *map(expert_arguments, (3, 200, 2, 77)))
    assert_as_eager(paged, *(paged_arguments([5, 70, 16][:n], 9 * n) for n in (2, 3)))

    def rows(x):
        return x.cumsum(1), x.topk(3)[0], x.argmax(1)

    assert_as_eager(rows, *((torch.randn(n, 40 * n),) for n in (2, 90, 3)), report=str(tmp_path / "r.json"))
    assert "argnth" not in (text := (tmp_path / "r.json").read_text()) and "nth[" in text


def test_a_loss_is_never_negative():
    def program(x, head, labels):
        return F.cross_entropy(F.linear(x, head), labels, reduction="none")

    head, labels = torch.randn(3001, 40), torch.randint(3001, (33,))
    labels[5] = -100
    losses = torch.compile(program, backend="symfuse", options={"strict": True})
    torch.testing.assert_close(losses(head[:33] / 9, head, labels), program(head[:33] / 9, head, labels))
    sure = head[labels] * 50
    assert losses(sure, head, F.linear(sure, head).argmax(1)).min() == 0


@pytest.mark.parametrize("mode", ["mean", pytest.param("sum", marks=slow), pytest.param("max", marks=slow)])
def test_ragged_bags(mode):
    def program(table, ids, offsets):
        return F.embedding_bag(ids, table, offsets, mode=mode, padding_idx=3 if mode == "sum" else None)

    offsets = torch.tensor([0, 0, 5, 6, 400, 699, 700])
    assert_as_eager(program, (torch.randn(20, 24), torch.randint(20, (700,)), offsets))


def gated_recurrence(a, b, gain, h):
    filled, scaled = torch.empty_like(b), []
    for t in range(b.shape[1]):
        gate = a[:, t, :].sigmoid()
        filled[:, t] = h = gate * h + (1 - gate) * b[:, t]
        scaled.append(h * gain)
    return filled, torch.stack(scaled, -1), h


def test_an_unrolled_recurrence_is_one_scan(tmp_path):
    arguments = *torch.randn(2, 3, 20, 21), torch.randn(21), torch.randn(3, 21)
    assert_as_eager(gated_recurrence, arguments, report=str(tmp_path / "report.json"))
    assert "prod[" in (tmp_path / "report.json").read_text()


@slow
def test_recurrences_of_other_forms():
    def program(x, a):
        smooth, gated, wild, kept = x[0, 0], x[0], torch.zeros(3), {"smooth": [], "gated": [], "wild": []}
        for t, row in enumerate(x.unbind()):
            kept["smooth"].append((smooth := x[t, 1] * 0.1 + smooth * 0.9)[None])
            kept["gated"].append(gated := gated.tanh() * gated + row)
            kept["wild"].append(wild := a[t] * wild + (x[t] if t else x[1]) * 0)
        return torch.cat(kept["smooth"]), torch.stack(kept["gated"]), torch.stack(kept["wild"])

    def overflowing(a, b, h):
        return torch.stack([h := a[t] * h + b[t] for t in range(len(a))])

    assert_as_eager(program, (torch.rand(9, 3) / 9, torch.randn(9, 3)))
    assert_as_eager(overflowing, (torch.full((17,), 1e20), torch.zeros(17), torch.zeros(())))


def test_a_recurrence_is_never_computed_from_its_weights():
    def program(a, b, h):
        states = torch.stack([h := a[t] * h + b[t] for t in range(12)])
        return states.reshape(3, 4, -1).transpose(0, 1).contiguous(), h + 1

    def doubled(a, b, h):
        factors = a[:6].repeat_interleave(2, 0)
        return torch.stack([h := factors[t] * h + b[t] for t in range(12)])[7:9].flip(0)

    def horner(a, b, h):
        for t in range(12):
            h = a[t] * h + b[t]
        return h

    arguments = torch.full((12, 4), 1e20), torch.zeros(12, 4), torch.zeros(4)
    assert_as_eager(lambda *own: (*program(*own), doubled(*own), horner(*own)), arguments)


def test_recurrences_that_share_their_decay_or_are_read_elsewhere():
    def states(a, b, h):
        return torch.stack([h := a[:, t] * h + b[:, t] for t in range(a.shape[1])], 1)

    def program(a, b, h):
        halved = states(a / 2, b, h)
        return states(a, states(a, b, h), h), states(a, 2 * b, h), halved, halved.flip(1) * 2

    def projected(a, b, h, weight):
        return torch.nn.functional.linear(states(a, b, h), weight)

    assert_as_eager(program, (torch.full((2, 12, 5), 1e10), torch.zeros(2, 12, 5), torch.zeros(2, 5)))
    assert_as_eager(projected, (*torch.rand(2, 2, 16, 8), torch.randn(2, 8), torch.randn(4, 8)))


def test_steps_that_are_stored_out_of_place_or_share_a_factor():
    def program(a, b, h):
        filled = torch.zeros_like(b)
        for t in range(10):
            filled[t - 1] = h = a[:, None] * h + b[t]
        return filled

    assert_as_eager(program, (torch.randn(4), torch.randn(10, 4, 3), torch.randn(4, 3)))


def test_orders_along_a_flattened_axis(tmp_path):
    def program(x, scores):
        beams = (x.log_softmax(-1) + scores[:, None]).view(2, -1).topk(5)
        return *beams, x.flatten().cumsum(0), torch.where(x > 3, math.nan, x).flatten().topk(3)[0]

    x = torch.randn(6, 400)
    x[4, 7] = 5
    assert_as_eager(program, (x, torch.randn(6)), report=str(tmp_path / "report.json"))
    report = json.loads((tmp_path / "report.json").read_text())
    assert not report["left_alone"]
    assert sum(region["cost"]["after"]["flops"] for region in report["regions"]) < 100 * x.numel()


@slow
def test_a_bag_keeps_only_its_first_nan():
    def program(table, ids, offsets):
        return [F.embedding_bag(ids, table, offsets, mode="max", padding_idx=pad) for pad in (None, 1)]

    table = torch.randn(5, 3)
    table[2, 0] = math.nan
    assert_as_eager(program, (table, torch.tensor([1, 2, 0, 2, 3, 0, 2]), torch.tensor([0, 3, 5])))


def test_writes_through_a_few_indices():
    def program(cache, rows, at, shares, ids):
        dense = torch.zeros(5, 9).scatter(1, ids, shares)
        return cache.index_copy(1, at, rows), dense * 2, dense.scatter(1, ids[:, :1], 7)

    ids = torch.tensor([[0, 8, 0], [3, 2, 1], [4, 4, 4], [8, 7, 6], [1, 5, 1]])
    assert_as_eager(
        program,
        (torch.randn(2, 30, 8), torch.randn(2, 3, 8), torch.tensor([29, 0, 7]), torch.rand(5, 3), ids),
    )


def test_a_masked_sum_that_is_longer_than_its_elements():
    def program(x):
        return torch.where(torch.arange(40) <= torch.arange(90)[:, None], x.exp()[:, None], 0).sum(-1)

    assert_as_eager(program, (torch.randn(3, 40),))
