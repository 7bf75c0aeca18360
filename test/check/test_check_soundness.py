"""Kernels that are right in the one order that the checker runs threads in, and wrong on a device."""

import pytest

from support.ptx_text import DOUBLE, POSITIVE, STORE, judge, text
from symfuse import ptx
from symfuse.algebra import DType, Tensor
from symfuse.check.frontends.launches import Signature, single_launch
from symfuse.errors import UsageError

MINE = "mov.u32 %r9, tile; mad.lo.u32 %r1, %t, 4, %r9;"
# Each thread stores for its partner, lane ^ 16, and reads its own element back.
SWAP = MINE + "xor.b32 %r2, %r1, 64; shfl.sync.bfly.b32 %r3, %r0, 16, 31, -1; st.shared.f32 [%r2], %r3;"
FETCH = "ld.shared.f32 %r0, [%r1];"
COPY = MINE + "cp.async.ca.shared.global [%r1], [%d0], 4;"
MASKS = "and.b32 %r4, %t, {}; setp.eq.u32 %p1, %r4, 0; selp.b32 %r5, {}, {}, %p1; bar.warp.sync %r5;"
# The counter ends as 32 if the additions come last, or as 31 if the maxima do.
COUNT = """st.shared.u32 [tile], 0; bar.sync 0; red.shared.max.u32 [tile], 0; {}
red.shared.add.u32 [tile], 1; bar.sync 0; ld.shared.u32 %r1, [tile]; setp.eq.u32 %p0, %r1, 32; @%p0 """
DIVIDE = "div.u32 %r1, %t, {}; mad.wide.u32 %d1, %r1, 4, %d1;"
ALWAYS = "abs.f32 %r4, %r0; setp.ge.f32 %p0, %r4, 0.0;"
NEGATE = "mad.lo.u32 %r1, %r20, {}, 0x80000000; xor.b32 %r0, %r0, %r1; mul.f32 %r0, %r0, -1.0;"


@pytest.mark.parametrize(
    ("verdict", "wrong", "right"),
    [
        ("undefined", SWAP + POSITIVE + "@%p0 bar.sync 0;" + FETCH, SWAP + "bar.sync 0;" + FETCH),
        (
            "undefined",
            SWAP + POSITIVE + "@%p0 bar.warp.sync -1;" + FETCH,
            SWAP + "bar.warp.sync -1;" + FETCH,
        ),
        (
            "race",
            COPY + POSITIVE + "@%p0 cp.async.wait_all;" + FETCH,
            COPY + "cp.async.wait_all;" + FETCH,
        ),
        ("undefined", SWAP + "and.b32 %r4, %t, 1; bar.sync %r4;" + FETCH, SWAP + "bar.sync 1;" + FETCH),
        (
            "race",
            SWAP + MASKS.format(16, 0xFFFF, 0xFFFF0000) + FETCH,
            SWAP + MASKS.format(1, 0x55555555, 0xAAAAAAAA) + FETCH,
        ),
        ("undefined", "shfl.sync.idx.b32 %r1, %r0, 0, 31, 1;", "shfl.sync.idx.b32 %r1, %r0, 0, 31, -1;"),
        ("unsupported", SWAP + ALWAYS + "@%p0 bar.sync 0;" + FETCH, SWAP + "bar.sync 0;" + FETCH),
        ("race", COUNT.format(""), COUNT.format("bar.sync 0;")),
        ("race", STORE + "ld.global.nc.f32 %r0, [%d1];", STORE + "ld.global.f32 %r0, [%d1];"),
        ("undefined", DIVIDE.format(0), DIVIDE.format(32)),
        ("unsupported", "mov.u32 %r1, %warpid;", "mov.u32 %r1, %laneid;"),
        ("unsupported", "min.relu.s32 %r1, -4, 0;", "min.s32 %r1, -4, 0;"),
    ],
    ids=lambda value: value[-32:],
)
def test_a_wrong_kernel_beside_its_twin(verdict, wrong, right):
    assert judge(wrong + DOUBLE + STORE).verdict == verdict
    assert judge(right + DOUBLE + STORE).verdict == "equivalent"


def test_a_sign_mask_that_differs_between_blocks():
    assert judge(NEGATE.format(0x80000000) + DOUBLE + STORE, grid=1000).verdict != "equivalent"
    assert judge(NEGATE.format(0) + DOUBLE + STORE, grid=1000).verdict == "equivalent"


def test_an_atomic_for_one_block_does_not_serve_several():
    body = "st.global.f32 [%d1], %r0; red.cta.global.add.f32 [%d1], %r0;"
    assert (judge(body, grid=1).verdict, judge(body).verdict) == ("equivalent", "unsupported")


@pytest.mark.parametrize(
    "use",
    [
        "fma.rn.f32 %r0, %r1, 0.0, %r0;",
        "setp.nan.f32 %p0, %r1, %r1; selp.f32 %r0, 1.0, %r0, %p0;",
        "testp.finite.f32 %p0, %r1; selp.f32 %r0, %r0, 1.0, %p0;",
        "setp.lt.f32 %p0, %r1, 0f7F800000; selp.f32 %r0, %r0, 1.0, %p0;",
    ],
)
def test_a_value_is_dropped_only_if_it_cannot_be_nan(use):
    def verdict(value, **options):
        return judge(value + "add.f32 %r1, %r1, %r0;" + use + DOUBLE + STORE, **options).verdict

    assert verdict("sqrt.rn.f32 %r1, %r0;") == "different"
    assert verdict("abs.f32 %r1, %r0;", without=["all"]) == "equivalent"
    assert verdict("fma.rn.f32 %r1, %r0, %r0, 1.0; rsqrt.approx.f32 %r1, %r1;") == "equivalent"
    pole = "add.f32 %r1, %r0, 0.123; rcp.rn.f32 %r1, %r1;"
    assert (verdict(pole), verdict(pole, allow=["finite-operand"])) == ("unknown", "equivalent")


def test_a_parameter_that_is_read_at_an_offset_is_not_taken_for_unused():
    source = text("ld.param.u32 %r0, [pointer2+4];").replace("pointer1)", "pointer1, .param .b8 pointer2[8])")
    x = Tensor("x", (32,), DType.F32)
    with pytest.raises(UsageError, match="takes 3 arguments"):
        single_launch(ptx.only_kernel(ptx.parse(source)), Signature([x], [x]), 1, 32, [], None)
