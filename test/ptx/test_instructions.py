"""Instruction semantics, against values worked out from the PTX manual."""

import ml_dtypes
import numpy as np
import pytest

from support.ptx_text import each_thread, launch
from symfuse.errors import Unsupported
from symfuse.ptx import KernelFault

LANES = np.arange(32)


@pytest.mark.parametrize(
    ("body", "bits"),
    [
        ("div.s32 %r0, -7, 2;", -3),
        ("rem.s32 %r0, -7, 2;", -1),
        ("mul.hi.s32 %r0, -2, 0x40000000;", -1),
        ("mul.hi.u32 %r0, -2, 0x40000000;", 0x3FFFFFFF),
        ("mul.hi.s64 %d0, -3, 0x4000000000000000; cvt.u32.u64 %r0, %d0;", -1),
        ("mul.hi.u64 %d0, -1, -1; cvt.u32.u64 %r0, %d0;", -2),
        ("mad.wide.s32 %d0, -1, 5, 3; shr.u64 %d0, %d0, 32; cvt.u32.u64 %r0, %d0;", -1),
        ("shr.s32 %r0, -8, 40;", -1),
        ("shl.b32 %r0, 1, 32;", 0),
        ("bfe.s32 %r0, 0x0F0, 4, 4;", -1),
        ("bfe.u32 %r0, 0xABCD, 4, 8;", 0xBC),
        ("bfi.b32 %r0, 0xF5, 0x1234, 4, 4;", 0x1254),
        ("prmt.b32 %r0, 0x33221100, 0x77665544, 0x5410;", 0x55441100),
        ("prmt.b32 %r0, 0x00008000, 0, 0x9901;", 0xFFFF0080),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0xEA;", 0xEA),
        ("shf.r.wrap.b32 %r0, 0x10, 0x1, 36;", 0x10000001),
        ("clz.b32 %r0, 0x100;", 23),
        ("popc.b32 %r0, 0xF1;", 5),
        ("brev.b32 %r0, 1;", 1 << 31),
        ("bfind.u32 %r0, 0;", -1),
        ("min.u32 %r0, -1, 3;", 3),
        ("mov.b16 %h0, 0x80; cvt.s32.s8 %r0, %h0;", -128),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000;", 2**31 - 1),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0),
        ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000;", 1 << 31),
        ("setp.gt.ftz.f32 %p0, 0f00000001, 0.0; selp.b32 %r0, 1, 2, %p0;", 2),
        ("cvt.rni.s32.f32 %r0, 2.5;", 2),
        ("cvt.rmi.s32.f32 %r0, -0.5;", -1),
        ("cvt.sat.f32.f32 %r0, 7.0;", 0x3F800000),
        ("cvt.rna.tf32.f32 %r0, 0f3F801000;", 0x3F802000),
        ("cvt.rn.f16x2.f32 %r0, 2.0, 1.0;", 0x40003C00),
        ("cvt.rn.bf16x2.f32 %r0, 2.0, 1.0;", 0x40003F80),
        ("add.rz.f32 %r0, 1.0, 0fB3000000;", 0x3F7FFFFF),
        ("add.rp.f32 %r0, 1.0, 0f33000000;", 0x3F800001),
        ("fma.rm.f32 %r0, -1.0, 1.0, 0fB3000000;", 0xBF800001),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000),
        ("mul.ftz.f32 %r0, 0f00000001, 4.0;", 0),
        ("max.f32 %r0, 0f7FC00000, 1.0;", 0x3F800000),
        ("max.NaN.f32 %r1, 0f7FC00000, 1.0; testp.notanumber.f32 %p0, %r1; selp.b32 %r0, 1, 0, %p0;", 1),
        ("copysign.f32 %r0, -1.0, 2.0;", 0xC0000000),
        ("ex2.approx.ftz.f32 %r0, 3.0;", 0x41000000),
        ("mov.b32 %r1, 0x40003C00; fma.rn.f16x2 %r0, %r1, %r1, %r1;", 0x46004000),
        ("mov.b32 %r1, 0x40003F80; mul.rn.bf16x2 %r0, %r1, %r1;", 0x40803F80),
        ("setp.ltu.f32 %p0|%p1, 0f7FC00000, 1.0; selp.b32 %r0, 1, 2, %p1;", 2),
        ("set.gt.f32.s32 %r0, 2, -1;", 0x3F800000),
        ("mov.b32 {%h0, %h1}, 0x11112222; mov.b32 %r0, {%h1, %h0};", 0x22221111),
        (
            "{ .reg .b32 %r1; mov.b32 %r1, 5; } mov.b32 %r1, 1;"
            "{ .reg .b32 %r1; mov.b32 %r1, 7; } mov.b32 %r0, %r1;",
            1,
        ),
    ],
)
def test_scalar(body, bits):
    assert (each_thread(body) == bits % 2**32).all()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", LANES ^ 5),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x181F, -1;", np.where(LANES % 8 < 5, LANES + 3, LANES)),
        ("shfl.sync.up.b32 %r0, %t, 2, 0, -1;", np.where(LANES < 2, LANES, LANES - 2)),
        ("shfl.sync.idx.b32 %r0, %t, 1, 0x101F, -1;", LANES // 16 * 16 + 1),
        ("setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, %p0, -1;", 7),
        ("redux.sync.add.u32 %r0, %t, -1;", 496),
        ("setp.lt.u32 %p0, %t, 3; bar.red.popc.u32 %r0, 0, %p0;", 3),
        ("st.shared.b32 [tile], 0; bar.sync 0; atom.shared.add.u32 %r0, [tile], 2;", 2 * LANES),
        (
            "mov.b32 %r0, 0; mov.b32 %r1, 0; again: setp.ge.u32 %p0, %r1, %t; @%p0 bra done;"
            "add.u32 %r1, %r1, 1; add.u32 %r0, %r0, %r1; bra again;"
            "done: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;",
            (LANES ^ 1) * ((LANES ^ 1) + 1) // 2,
        ),
        (
            "mov.b32 %r0, 0; and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 0; @%p0 bra even;"
            "mov.b32 %r0, 1; even: nanosleep.u32 %r0;",
            LANES % 2,
        ),
        (
            "{ .shared .b32 own; st.shared.b32 [own], 1; bar.sync 0;"
            "{ .shared .b32 own; st.shared.b32 [own], 2; } ld.shared.b32 %r0, [own]; }",
            1,
        ),
        (".local .align 4 .b8 own[8]; st.local.b32 [own+4], %t; ld.local.b32 %r0, [own+4];", LANES),
    ],
)
def test_across_threads(body, expected):
    assert (each_thread(body) == expected).all()


def test_calls_and_constant_tables():
    declarations = """
    .const .align 4 .u32 table[2] = {10, 20};
    .func (.param .b32 result) twice(.param .b32 given) {
      .reg .b32 %r<2>; ld.param.b32 %r1, [given]; add.u32 %r1, %r1, %r1; st.param.b32 [result], %r1; ret;
    }"""
    body = """ld.const.u32 %r1, [table+4]; add.u32 %r2, %r1, %t;
    { .param .b32 in; .param .b32 out; st.param.b32 [in], %r2; call.uni (out), twice, (in);
      ld.param.b32 %r0, [out]; }
    add.u32 %r0, %r0, %r1;"""
    assert (each_thread(body, declarations=declarations) == 2 * (20 + LANES) + 20).all()


def test_asynchronous_copy_fills_with_zeros():
    source, out = np.arange(1, 257, dtype=np.uint16), np.zeros((32, 8), np.uint16)
    body = """mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 16, %r1; rem.u32 %r2, %t, 9; shl.b32 %r2, %r2, 1;
    cp.async.cg.shared.global [%r1], [%at0], 16, %r2; cp.async.wait_all;
    ld.shared.v4.b32 {%r3, %r4, %r5, %r6}, [%r1]; st.global.v4.b32 [%at1], {%r3, %r4, %r5, %r6};"""
    launch(body, source, out, stride=16)
    assert (out == np.where(np.arange(8) < LANES[:, None] % 9, source.reshape(32, 8), 0)).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_ldmatrix_layout(transposed):
    matrices, out = np.arange(256, dtype=np.uint16).reshape(4, 8, 8), np.zeros((32, 4, 2), np.uint16)
    body = f"""mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 16, %r1; cp.async.cg.shared.global [%r1], [%at0], 16;
    cp.async.wait_all; bar.sync 0;
    ldmatrix.sync.aligned.m8n8.x4{".trans" * transposed}.shared.b16 {{%r3, %r4, %r5, %r6}}, [%r1];
    st.global.v4.b32 [%at1], {{%r3, %r4, %r5, %r6}};"""
    launch(body, matrices, out, stride=16)
    seen = matrices.transpose(0, 2, 1) if transposed else matrices
    assert (out == seen.reshape(4, 32, 2).transpose(1, 0, 2)).all()


@pytest.mark.parametrize("type", ["f16", "bf16", "tf32"])
def test_mma_fragments_are_those_of_the_manual(type):
    k, dtype = (
        (8, np.float32) if type == "tf32" else (16, np.float16 if type == "f16" else ml_dtypes.bfloat16)
    )
    generator = np.random.default_rng(0)
    a, b, c = (generator.integers(-8, 8, shape) for shape in ((16, k), (k, 8), (16, 8)))
    group, thread = LANES >> 2, LANES % 4
    if type == "tf32":
        left = [a[group + 8 * (i in (1, 3)), thread + 4 * (i >= 2)] for i in range(4)]
        right = [b[thread + 4 * (i % 2), group] for i in range(4)]
    else:
        left = [
            a[group + 8 * (not (i < 2 or 4 <= i < 6)), thread * 2 + (i & 1) + 8 * (i >= 4)] for i in range(8)
        ]
        right = [b[thread * 2 + (i & 1) + 8 * (i % 4 >= 2), group] for i in range(8)]

    def accumulators(matrix):
        return np.stack([matrix[group + 8 * (i >= 2), thread * 2 + (i & 1)] for i in range(4)], 1).astype(
            np.float32
        )

    total = accumulators(c)
    body = f"""ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%at0]; ld.global.v2.b32 {{%r4, %r5}}, [%at1];
    ld.global.v4.b32 {{%r6, %r7, %r8, %r9}}, [%at2];
    mma.sync.aligned.m16n8k{k}.row.col.f32.{type}.{type}.f32
      {{%r6, %r7, %r8, %r9}}, {{%r0, %r1, %r2, %r3}}, {{%r4, %r5}}, {{%r6, %r7, %r8, %r9}};
    st.global.v4.b32 [%at2], {{%r6, %r7, %r8, %r9}};"""
    launch(body, np.stack(left, 1).astype(dtype), np.stack(right, 1).astype(dtype), total, stride=16)
    assert (total == accumulators(a @ b + c)).all()


def test_wmma_has_no_layout_to_guess_and_needs_aligned_rows():
    matrix, out = np.arange(512, dtype=np.float32), np.zeros(256, np.float32)
    fragment = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"
    load = f"wmma.load.c.sync.aligned.row.m16n16k16.f32 {fragment}, [%a0], 16;"
    launch(load + f"wmma.store.d.sync.aligned.row.m16n16k16.f32 [%a1], {fragment}, 16;", matrix, out)
    assert (out == matrix[:256]).all()
    launch(load + "st.global.b32 [%at1], %r0;", matrix, out, stride=32)
    assert (out[::8] != matrix[:256:8]).any()
    for wrong in (load.replace("], 16", "], 17"), load.replace("%a0", "%a0+4")):
        with pytest.raises(KernelFault, match="misaligned"):
            launch(wrong, matrix)


def test_an_unmodelled_instruction_is_named_only_when_it_runs():
    assert (each_thread("mov.b32 %r0, 1; bra over; tcgen05.wait::ld.sync.aligned; over:") == 1).all()
    with pytest.raises(Unsupported, match=r"tcgen05\.wait"):
        each_thread("tcgen05.wait::ld.sync.aligned;")
