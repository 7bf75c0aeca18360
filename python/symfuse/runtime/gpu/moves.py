"""Copies and fills as kernels. A graph then has one kind of node, and its dependent launches are unbroken."""

import math
from dataclasses import replace

from symfuse.runtime.tables import COPY, Export, Launch

_THREADS = 256
# For each width in bytes: the type of an access, and its registers.
_ACCESSES = {16: ("v4.b32", "{%r4, %r5, %r6, %r7}"), 4: ("b32", "%r4"), 2: ("b16", "%h0"), 1: ("b8", "%h0")}
_TEMPLATE = """
.visible .entry {name}({parameters}, .param .u32 tail)
{{
  .reg .pred %p<2>;
  .reg .b16 %h<1>;
  .reg .b32 %r<8>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %tid.x;
  mov.u32 %r2, %nctaid.x;
  ld.param.u32 %r3, [tail];
  sub.u32 %r2, %r2, 1;
  setp.eq.u32 %p0, %r0, %r2;
  setp.ge.u32 %p1, %r1, %r3;
  and.pred %p0, %p0, %p1;
  @%p0 ret;
  mul.wide.u32 %rd0, %r0, {block_bytes};
  mad.wide.u32 %rd0, %r1, {width}, %rd0;
  {fetch}
  ld.param.u64 %rd2, [target];
  add.u64 %rd2, %rd2, %rd0;
  st.global.{access} [%rd2], {registers};
  ret;
}}
"""
_FETCHES = {
    "copy": "ld.param.u64 %rd1, [source]; add.u64 %rd1, %rd1, %rd0; ld.global.{access} {registers}, [%rd1];",
    "fill": "ld.param.u32 %r4, [pattern]; cvt.u16.u32 %h0, %r4;"
    " mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;",
}
_PARAMETERS = {
    "copy": ".param .u64 source, .param .u64 target",
    "fill": ".param .u64 target, .param .u32 pattern",
}
_KINDS = [(kind, width) for kind in _FETCHES for width in _ACCESSES]

KERNELS = [Export(f"symfuse_{kind}_{width}", (_THREADS, 1, 1)) for kind, width in _KINDS]


def _text(kernel: Export, kind: str, width: int) -> str:
    moved = dict(zip(("access", "registers"), _ACCESSES[width]))
    sizes = {"width": width, "block_bytes": width * _THREADS}
    fetch = _FETCHES[kind].format(**moved)
    return _TEMPLATE.format(name=kernel.name, parameters=_PARAMETERS[kind], fetch=fetch, **sizes, **moved)


PTX = ".version 7.0\n.target sm_80\n.address_size 64\n" + "".join(
    _text(kernel, *kind) for kernel, kind in zip(KERNELS, _KINDS)
)


def as_kernel(move: Launch) -> Launch:
    """A copy or a fill as a launch of one of `KERNELS`. Its grid is empty if it moves nothing."""
    size = move.bindings[0][2]
    common = math.gcd(size, *(offset for _, offset, _ in move.bindings))
    width = next(width for width in _ACCESSES if common % width == 0)
    blocks = -(-size // (width * _THREADS))
    return replace(
        move,
        kernel=_KINDS.index(("copy" if move.kernel == COPY else "fill", width)),
        grid=(blocks, 1, 1),
        constants=(*move.constants, size // width - (blocks - 1) * _THREADS),
    )
