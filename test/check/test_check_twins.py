"""Integer data, addresses that depend on data, recurrences and wide tiles: each kernel beside a faulty
twin."""

from functools import cache

import pytest

from support.kernel_corpus import FOLDER
from symfuse.check.api import compare
from symfuse.check.frontends import formulas, nvcc
from symfuse.check.frontends.launches import Signature, single_launch

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.cuda_toolkit
kernels_of = cache(lambda file: nvcc.read_kernels(FOLDER / f"kernels/{file}.cu"))
X, ROW, TEAMS, TABLE = torch.empty(32), torch.empty(64), torch.empty(2, 64), torch.empty(10)
INT, LONG = torch.empty(32, dtype=torch.int32), torch.empty(32, dtype=torch.int64)


def case(file, name, function, *examples, wrong="different", grid=1, slow=False, **options):
    marks = [pytest.mark.slow] * slow
    return pytest.param(file, name, function, examples, wrong, grid, options, id=name, marks=marks)


def centred(x):
    return (x.sum(1, True) - x.amax(1, True) + x[:, 40:41]).expand(2, 64)


def moments(x):
    return ((x[:32] - x[:32].mean()) * (x[32:] - x[32:].mean())).sum()


CASES = [
    case("data", "polynomial", lambda a, b: a * a - b * b + 7 * a, INT, INT),
    case("data", "large_factor", lambda a: a * 2000000001, INT, slow=True),
    case("data", "wide_sum", lambda a: a.sum(), INT),
    case("data", "nibbles", lambda a: ((a >> 4) & 15).float() - 8, INT, slow=True),
    case("data", "halve", lambda a: a // 2, INT, slow=True),
    case("data", "exclusive_or", lambda a, b: a ^ b, INT, INT, slow=True),
    case("data", "positive", lambda x: x > 0, X),
    case("data", "to_integer", lambda x: x.int(), X),
    case("data", "count_above", lambda x: (x > 0).sum().int(), X, slow=True),
    case("data", "rows", lambda w, i: F.embedding(i, w), torch.empty(9000, 32), LONG.repeat(8), grid=256),
    case("data", "clamped", lambda w, i: w[i.clamp(0, 9)], TABLE, INT, wrong="out-of-bounds", slow=True),
    case(
        "data",
        "guarded",
        lambda w, i: w[i.clamp(0, 9)] * ((i >= 0) & (i < 10)),
        TABLE,
        INT,
        wrong="out-of-bounds",
        slow=True,
    ),
    case("data", "last_row", lambda w, i: w[i], torch.empty(5000), INT, wrong="out-of-bounds"),
    case("data", "staged", lambda w, i: (2 * w)[i], X, INT, wrong="race"),
    case("data", "mark", lambda i: F.one_hot(i.long(), 6).float(), INT, ranges={0: (0, 5)}, slow=True),
    case("data", "add_to_bins", lambda x, i: torch.zeros(5).scatter_add(0, i, x), X, LONG, wrong="race"),
    case("data", "running_product", lambda x: x.cumprod(0), X, slow=True),
    case("recurrences", "by_ternary", lambda x: x.logsumexp(0), ROW, slow=True),
    case("recurrences", "by_distance", lambda x: x.logsumexp(0), ROW, slow=True),
    case("recurrences", "at_a_tie", lambda x: x.logsumexp(0), ROW),
    case("recurrences", "by_reciprocal", lambda x: (x + x * x).var(), ROW, slow=True),
    case("recurrences", "by_pairs", lambda x: x.var(), ROW),
    case("recurrences", "covariance", moments, ROW, slow=True),
    case("recurrences", "first_greatest", lambda x: x.argmax(), ROW),
    case("cooperation", "centre", centred, TEAMS, slow=True),
    case("cooperation", "prefix", lambda x: x.cumsum(1), TEAMS, slow=True),
    case("cooperation", "mirror", lambda x: x.flip(1), TEAMS, wrong="race"),
    case("cooperation", "arrive_then_wait", lambda x: x.flip(1), TEAMS, wrong="race"),
]


@pytest.mark.parametrize(("file", "name", "function", "examples", "wrong", "grid", "options"), CASES)
def test_twins(file, name, function, examples, wrong, grid, options):
    reference = formulas.read_torch(function, examples)
    signature, block = Signature(reference.inputs, reference.outputs), 128 if file == "cooperation" else 32
    results = []
    for fault in (0, 1):
        (kernel,) = (k for key, k in kernels_of(file).items() if f"{len(name)}{name}ILi{fault}E" in key)
        results.append(
            compare(
                reference, single_launch(kernel, signature, grid, block, (), None), time_limit=60, **options
            )
        )
    assert [result.verdict for result in results] == ["equivalent", wrong], "\n".join(map(str, results))
