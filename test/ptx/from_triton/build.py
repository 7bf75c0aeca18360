"""Has Triton write Hopper kernels ahead of time, with no GPU: `python build.py [FOLDER]`.

Each `NAME.ptx` is Triton's own, less its comments and debug lines. `launches.json` says how to launch it.
"""

import json
import re
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

M, N, K = tl.constexpr(256), tl.constexpr(128), tl.constexpr(256)
TILE = tl.constexpr(128)
QUERIES, KEYS, WIDTH = tl.constexpr(100), tl.constexpr(192), tl.constexpr(64)


@triton.jit
def pointers(x, w, y, STEP: tl.constexpr, NK: tl.constexpr):
    m = TILE * tl.program_id(0) + tl.arange(0, TILE)[:, None]
    n, k = tl.arange(0, N)[None, :], tl.arange(0, STEP)
    x += K * m + k[None, :]
    w += K * n + k[:, None] if NK else N * k[:, None] + n
    sums = tl.zeros((TILE, N), tl.float32)
    for step in range(K // STEP):
        sums = tl.dot(tl.load(x + step * STEP), tl.load(w + step * (STEP if NK else STEP * N)), sums)
    tl.store(y + N * m + n, sums.to(tl.bfloat16))


@triton.jit
def maps(x, w, y, STEP: tl.constexpr, NK: tl.constexpr, ROLES: tl.constexpr):
    of_x = tl.make_tensor_descriptor(x, [M, K], [K, 1], [TILE, STEP])
    if NK:
        of_w = tl.make_tensor_descriptor(w, [N, K], [K, 1], [N, STEP])
    else:
        of_w = tl.make_tensor_descriptor(w, [K, N], [N, 1], [STEP, N])
    of_y = tl.make_tensor_descriptor(y, [M, N], [N, 1], [TILE, N])
    m, sums = TILE * tl.program_id(0), tl.zeros((TILE, N), tl.float32)
    for k in tl.range(0, K, STEP, warp_specialize=ROLES):
        sums = tl.dot(of_x.load([m, k]), of_w.load([0, k]).T if NK else of_w.load([k, 0]), sums)
    of_y.store([m, 0], sums.to(tl.bfloat16))


@triton.jit
def turned(x, w, y):
    """A is transposed in memory, and its rows are two swizzles wide."""
    of_x = tl.make_tensor_descriptor(x, [K, M], [M, 1], [32, TILE])
    of_w = tl.make_tensor_descriptor(w, [N, K], [K, 1], [N, 32])
    m, sums = TILE * tl.program_id(0), tl.zeros((TILE, N), tl.float32)
    for k in range(0, K, 32):
        sums = tl.dot(of_x.load([k, m]).T, of_w.load([0, k]).T, sums)
    tl.store(y + N * (m + tl.arange(0, TILE)[:, None]) + tl.arange(0, N)[None, :], sums.to(tl.bfloat16))


@triton.jit
def converted(x, w, y, OPERAND: tl.constexpr):
    """f32 operands go through tf32, and f16 ones accumulate in f16."""
    m, n, k = (
        TILE * tl.program_id(0) + tl.arange(0, TILE)[:, None],
        tl.arange(0, N)[None, :],
        tl.arange(0, 32),
    )
    sums = tl.zeros((TILE, N), OPERAND)
    for first in range(0, K, 32):
        left, right = tl.load(x + K * m + first + k[None, :]), tl.load(w + K * n + first + k[:, None])
        sums = tl.dot(left.to(OPERAND), right.to(OPERAND), sums, out_dtype=OPERAND)
    tl.store(y + N * m + n, sums.to(tl.bfloat16))


@triton.jit
def chained(q, k, v, y):
    """The second product takes A from registers. The maps have three dimensions, and the queries end
    within a box."""
    of_q = tl.make_tensor_descriptor(q, [2, QUERIES, WIDTH], [QUERIES * WIDTH, WIDTH, 1], [1, TILE, WIDTH])
    of_y = tl.make_tensor_descriptor(y, [2, QUERIES, WIDTH], [QUERIES * WIDTH, WIDTH, 1], [1, TILE, WIDTH])
    of_k = tl.make_tensor_descriptor(k, [2, KEYS, WIDTH], [KEYS * WIDTH, WIDTH, 1], [1, TILE, WIDTH])
    of_v = tl.make_tensor_descriptor(v, [2, KEYS, WIDTH], [KEYS * WIDTH, WIDTH, 1], [1, TILE, WIDTH])
    head, sums = tl.program_id(0), tl.zeros((TILE, WIDTH), tl.float32)
    queries = of_q.load([head, 0, 0]).reshape(TILE, WIDTH)
    for key in range(0, KEYS, TILE):
        scores = tl.dot(queries, of_k.load([head, key, 0]).reshape(TILE, WIDTH).T)
        sums = tl.dot(scores.to(tl.bfloat16), of_v.load([head, key, 0]).reshape(TILE, WIDTH), sums)
    of_y.store([head, 0, 0], sums.to(tl.bfloat16).reshape(1, TILE, WIDTH))


@triton.jit
def in_bytes(x, w, y, TOTAL: tl.constexpr):
    m, n, k = 64 * tl.program_id(0) + tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :], tl.arange(0, 64)
    sums = tl.zeros((64, 32), TOTAL)
    for first in range(0, K, 64):
        left, right = tl.load(x + K * m + first + k[None, :]), tl.load(w + K * n + first + k[:, None])
        sums = tl.dot(left, right, sums, out_dtype=TOTAL)
    tl.store(y + 32 * m + n, sums.to(tl.float32).to(tl.bfloat16))


def build(folder, name, kernel, constants, operand="bf16", architecture=90, **options):
    tensors = [argument for argument in kernel.arg_names if argument not in constants]
    signature = {argument: "*bf16" if argument in tensors else "constexpr" for argument in kernel.arg_names}
    signature |= dict.fromkeys(tensors[:2], f"*{operand}")
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(tensors))}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    options = {"num_warps": 8, "num_stages": 3, **options}
    compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
    # Comments and debug sections hold the paths of the machine that built them.
    text = re.sub(r"[ \t]*//.*|\t\.loc\t.*", "", compiled.asm["ptx"].partition("\t.file")[0])
    (folder / f"{name}.ptx").write_text(re.sub(r"\n+", "\n", text).lstrip())
    facts = compiled.metadata
    return name, {
        "grid": 2 * facts.num_ctas,
        "block": 32 * facts.num_warps,
        "shared_bytes": facts.shared,
        "scratch_bytes": 2 * facts.num_ctas * facts.global_scratch_size,
    }


def build_all(folder):
    for step in (16, 32, 64):
        for order in ("nk", "kn"):
            constants = {"STEP": step, "NK": order == "nk"}
            yield build(folder, f"pointers_{step}_{order}", pointers, constants)
            yield build(folder, f"maps_{step}_{order}", maps, {**constants, "ROLES": False})
    yield build(folder, "roles_nk", maps, {"STEP": 64, "NK": True, "ROLES": True}, num_warps=4)
    yield build(folder, "cluster_nk", maps, {"STEP": 64, "NK": True, "ROLES": False}, num_warps=4, num_ctas=2)
    yield build(folder, "turned_nk", turned, {})
    yield build(folder, "tf32_nk", converted, {"OPERAND": tl.float32})
    yield build(folder, "f16_nk", converted, {"OPERAND": tl.float16})
    yield build(folder, "chained", chained, {})
    yield build(folder, "bytes_s8", in_bytes, {"TOTAL": tl.int32}, "i8", num_warps=4)
    yield build(folder, "bytes_s8_mma", in_bytes, {"TOTAL": tl.int32}, "i8", 80, num_warps=4)
    yield build(folder, "bytes_e4m3", in_bytes, {"TOTAL": tl.float32}, "fp8e4nv", num_warps=4)


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    rows = (f" {json.dumps(name)}: {json.dumps(launch)}" for name, launch in build_all(target))
    (target / "launches.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
