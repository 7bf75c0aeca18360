"""Compiles the Triton kernels of the checker's tests ahead of time, with no GPU: `python build.py`."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def silu_mul(x, gate, y, n, BLOCK: tl.constexpr, WRONG: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, mask=i < n + WRONG)
    tl.store(y + i, tl.load(x + i, mask=i < n) * g * tl.sigmoid(g), mask=i < n)


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr, WRONG: tl.constexpr):
    j = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + j, mask=j < n, other=0.0 if WRONG else -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + tl.program_id(0) * n + j, weights / tl.sum(weights, 0), mask=j < n)


@triton.jit
def matmul(a, b, c, n, BLOCK: tl.constexpr, WRONG: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    k = tl.arange(0, 32)
    left, right = a + rows[:, None] * n + k[None, :], b + k[:, None] * n + columns[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for _ in range(0, n, 32):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += 32
        right += 32 if WRONG else 32 * n
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


def build(kernel, pointer, block, aligned):
    pointers = len(kernel.arg_names) - 3
    signature = dict(zip(kernel.arg_names, [pointer] * pointers + ["i32", "constexpr", "constexpr"]))
    hints = {(index,): [["tt.divisibility", 16]] for index in range(pointers + aligned)}
    for wrong in (0, 1):
        source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": block, "WRONG": wrong}, hints)
        compiled = triton.compile(source, target=GPUTarget("cuda", 80, 32), options={"num_warps": 4})
        # Comments and debug sections hold the paths of the machine that built them.
        text = re.sub(r"[ \t]*//.*|\t\.loc\t.*", "", compiled.asm["ptx"].partition("\t.file")[0])
        name = kernel.__name__ + "_wrong" * wrong
        Path(__file__).with_name(f"{name}.ptx").write_text(re.sub(r"\n+", "\n", text).lstrip())


if __name__ == "__main__":
    build(silu_mul, "*fp32", 256, aligned=False)
    build(softmax, "*fp32", 1024, aligned=False)
    build(matmul, "*fp16", 64, aligned=True)
