"""Programs as people write them, each beside the form that an expert derives, both through `torch.compile`.

    python benchmarks/rewrites.py [NAME ...]

The search has found the expert's form when their times are within 1.5x.
"""

import argparse
import time

import torch
import torch.nn.functional as F

r = torch.randn


class Weighted(torch.nn.Module):
    """A function whose last arguments are parameters."""

    def __init__(self, function, *weights):
        super().__init__()
        self.function, self.weights = function, torch.nn.ParameterList(weight.clone() for weight in weights)

    def forward(self, *arguments):
        return self.function(*arguments, *(weight.to(arguments[0].dtype) for weight in self.weights))


def matrix(rows, columns):
    return r(rows, columns) / columns**0.5


def chain_to_a_vector():
    arguments = *(matrix(1024, 1024) for _ in range(3)), r(1024, 1)
    return lambda a, b, c, v: a @ b @ c @ v, lambda a, b, c, v: a @ (b @ (c @ v)), arguments


def gram_norm():
    return lambda x: (x @ x.T).square().sum(), lambda x: (x.T @ x).square().sum(), (r(2048, 64),)


def mean_similarity():
    return lambda a, b: (a @ b.T).mean(1), lambda a, b: a @ b.mean(0), (r(1024, 256), r(2048, 256))


def predictive_variance():
    arguments = r(2048, 128), matrix(128, 128)
    return lambda k, p: (k @ p @ k.T).diagonal(), lambda k, p: (k @ p * k).sum(1), arguments


def graph_convolution():
    arguments = matrix(1024, 1024), r(1024, 1024), r(1024, 16) / 32
    return lambda a, x, w: a @ x @ w, lambda a, x, w: a @ (x @ w), arguments


def rank_one_update():
    def written(s, k, v, q):
        return (s + k[:, :, None] * v[:, None]).mT @ q[..., None]

    def expert(s, k, v, q):
        return s.mT @ q[..., None] + v[..., None] * (k * q).sum(1)[:, None, None]

    return written, expert, (r(16, 256, 256), *r(3, 16, 256))


def householder():
    def written(v, x):
        return (torch.eye(1024, dtype=x.dtype) - 2 * v[:, None] * v) @ x

    return written, lambda v, x: x - 2 * v[:, None] * (v @ x), (r(1024) / 32, r(1024, 512))


def class_token():
    def block(x, w, b, u):
        return F.gelu(F.linear(x, w, b)) @ u

    arguments = r(8, 197, 384), matrix(1536, 384), r(1536), r(1536, 384) / 40
    return lambda *given: block(*given)[:, 0], lambda x, *rest: block(x[:, 0], *rest), arguments


def weighted_pool():
    def written(p, x, w, b):
        return (p.softmax(1)[..., None] * F.linear(x, w, b)).sum(1)

    def expert(p, x, w, b):
        return F.linear((p.softmax(1)[:, None] @ x)[:, 0], w, b)

    return written, expert, (r(8, 512), r(8, 512, 512), matrix(512, 512), r(512))


def ensemble():
    return lambda x, w: (x @ w).mean(0), lambda x, w: x @ w.mean(0), (r(512, 512), r(8, 512, 512) / 23)


def two_projections():
    w, b, u, c = matrix(1024, 512), r(1024), matrix(512, 1024), r(512)
    written = Weighted(lambda x, w, b, u, c: F.linear(F.linear(x, w, b), u, c), w, b, u, c)
    return written, Weighted(F.linear, u @ w, u @ b + c), (r(16, 512),)


def adapter():
    w, b, down, up = matrix(768, 768), r(768), matrix(256, 768), matrix(768, 256)
    written = Weighted(lambda x, w, b, d, u: F.linear(x, w, b) + 2 * (x @ d.T @ u.T), w, b, down, up)
    return written, Weighted(F.linear, w + 2 * up @ down, b), (r(64, 768),)


def weight_norm():
    def normed(v, g):
        return v * (g / v.square().sum(1, True).sqrt())

    v, g = r(2048, 1024), r(2048, 1)
    written = Weighted(lambda x, v, g: F.linear(x, normed(v, g)), v, g)
    return written, Weighted(F.linear, normed(v, g)), (r(1, 1024),)


def batch_norm_between_projections():
    def written(x, w, mean, variance, gain, shift, u):
        return F.linear(F.batch_norm(F.linear(x, w), mean, variance, gain, shift), u)

    w, u, (mean, gain, shift), variance = matrix(1024, 256), matrix(256, 1024), r(3, 1024), r(1024).exp()
    scale = gain / (variance + 1e-5).sqrt()
    expert = Weighted(F.linear, u * scale @ w, u @ (shift - mean * scale))
    return Weighted(written, w, mean, variance, gain, shift, u), expert, (r(128, 256),)


def last_token_of_residual_blocks():
    def blocks(x, *weights):
        for up, down in zip(weights[::2], weights[1::2]):
            x = x + F.linear(F.silu(F.linear(F.rms_norm(x, (256,)), up)), down)
        return x

    arguments = r(256, 256), *(matrix(*shape) for shape in [(1024, 256), (256, 1024)] * 3)
    return lambda *given: blocks(*given)[-1], lambda x, *rest: blocks(x[-1], *rest), arguments


def two_pools_of_a_projection():
    def written(x, w, p):
        y = F.linear(x, w)
        return torch.cat([y.mean(0), p @ y])

    def expert(x, w, p):
        return torch.cat([F.linear(x.mean(0), w), F.linear(p @ x, w)])

    return written, expert, (r(1024, 512), matrix(512, 512), r(1024) / 32)


def mean_over_heads():
    def written(x, w):
        return F.linear(x, w).view(-1, 16, 64).mean(1)

    return written, lambda x, w: F.linear(x, w.view(16, 64, -1).mean(0)), (r(1024, 512), matrix(1024, 512))


def keys_around_a_sort():
    def written(q, x, w):
        keys = F.linear(x, w).view(-1, 8, 64)
        return torch.einsum("hd,nhd->hn", q.sort(1).values, keys).softmax(1)

    def expert(q, x, w):
        return ((q.sort(1).values[:, None] @ w.view(8, 64, -1))[:, 0] @ x.T).softmax(1)

    return written, expert, (r(8, 64) / 8, r(2048, 512), matrix(512, 512))


CASES = [
    *(chain_to_a_vector, gram_norm, mean_similarity, predictive_variance, graph_convolution, rank_one_update),
    *(householder, class_token, weighted_pool, ensemble),
    *(two_projections, adapter, weight_norm, batch_norm_between_projections),
    *(last_token_of_residual_blocks, two_pools_of_a_projection, mean_over_heads, keys_around_a_sort),
]


@torch.no_grad()
def race(case):
    """The lower quartile of each form's time in ms, and the larger relative error against f64."""
    written, expert, arguments = case()
    torch.compiler.reset()
    expected = written(*(argument.double() for argument in arguments))
    forms = [
        torch.compile(form, backend="symfuse", dynamic=False, options={"fold_weights": True})
        for form in (written, expert)
    ]
    error = max(float((form(*arguments) - expected).norm() / expected.norm()) for form in forms)
    times = [], []
    for _ in range(60):
        for form, seen in zip(forms, times):
            start = time.perf_counter()
            form(*arguments)
            seen.append(time.perf_counter() - start)
    return *(sorted(seen)[15] * 1e3 for seen in times), error


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cases = {case.__name__: case for case in CASES}
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(cases))
    names = parser.parse_args().names or list(cases)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no program '{unknown[0]}'")
    print("| Program | Written, ms | Expert's, ms | Ratio | Error |\n|---|---|---|---|---|")
    for name in names:
        ours, best, error = race(cases[name])
        print(f"| {name} | {ours:.2f} | {best:.2f} | {ours / best:.1f} | {error:.0e} |", flush=True)


if __name__ == "__main__":
    main()
