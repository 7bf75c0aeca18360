"""Small kernels written straight in PTX."""

import numpy as np

from symfuse import ptx

HEAD = """
.version 8.0
.target sm_80
.address_size 64
{declarations}
.visible .entry probe({parameters})
{{
  .reg .pred %p<8>; .reg .b16 %h<16>; .reg .b32 %r<32>, %t; .reg .b64 %d<16>, %a<4>, %at<4>;
  .shared .align 16 .b8 tile[4096];
  mov.u32 %t, %tid.x;
"""


def text(body, pointers=2, declarations="", stride=4):
    """%t is the thread, %aN is pointer N, and %atN is that pointer moved by `stride` bytes a thread."""
    parameters = ", ".join(f".param .u64 pointer{n}" for n in range(pointers))
    loads = (
        f"ld.param.u64 %a{n}, [pointer{n}]; mad.wide.u32 %at{n}, %t, {stride}, %a{n};\n"
        for n in range(pointers)
    )
    return (
        HEAD.format(declarations=declarations, parameters=parameters) + "".join(loads) + body + "\nret;\n}\n"
    )


def launch(body, *arrays, grid=1, block=32, declarations="", stride=4, **options):
    kernel = ptx.only_kernel(ptx.parse(text(body, len(arrays), declarations, stride)))
    return ptx.run(kernel, grid, block, arrays, **options)


def each_thread(body, block=32, **options):
    """What every thread leaves in %r0."""
    out = np.zeros(block, np.uint32)
    launch(body + "\nst.global.b32 [%at0], %r0;", out, block=block, **options)
    return out
