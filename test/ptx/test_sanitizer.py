"""Each kind of fault, planted beside its clean twin; and the profiler's counts."""

import numpy as np
import pytest

from support.ptx_text import launch, text
from symfuse import ptx
from symfuse.errors import UsageError

MINE = "mov.u32 %r9, tile; mad.lo.u32 %r1, %t, 4, %r9;"
EXCHANGE = MINE + "st.shared.b32 [%r1], %t; {} xor.b32 %r2, %r1, {}; ld.shared.b32 %r0, [%r2];"
COPY = MINE + "cp.async.ca.shared.global [%r1], [%at0], 4; cp.async.commit_group; {}"
SOME = "setp.lt.u32 %p0, %t, 16; @%p0 bra other;"


def kinds(body, **options):
    run = launch(body, np.zeros(64, np.uint32), block=64, raise_findings=False, **options)
    return {finding.kind for finding in run.findings}


@pytest.mark.parametrize(
    ("kind", "faulty", "clean"),
    [
        ("out-of-bounds", "ld.global.b32 %r0, [%at0+4];", "ld.global.b32 %r0, [%at0];"),
        ("out-of-bounds", "st.global.b32 [%at0+-4], %t;", "st.global.b32 [%at0], %t;"),
        ("out-of-bounds", "ld.shared.b32 %r0, [tile+4096];", "ld.shared.b32 %r0, [tile+4092];"),
        ("misaligned", "ld.global.v2.b32 {%r0, %r1}, [%a0+4];", "ld.global.v2.b32 {%r0, %r1}, [%a0+8];"),
        ("race", EXCHANGE.format("", 128), EXCHANGE.format("bar.sync 0;", 128)),
        ("race", EXCHANGE.format("", 4), EXCHANGE.format("bar.warp.sync -1;", 4)),
        ("race", EXCHANGE.format("bar.warp.sync -1;", 128), EXCHANGE.format("", 0)),
        ("race", "st.shared.b32 [tile], %t;", "st.shared.b32 [tile], 7;"),
        (
            "race",
            MINE + "ld.shared.b32 %r0, [tile]; st.shared.b32 [%r1], 1;",
            MINE + "ld.shared.b32 %r0, [%r1]; st.shared.b32 [%r1], 1;",
        ),
        (
            "race",
            "red.shared.add.u32 [tile], 1; ld.shared.b16 %h0, [tile+2];",
            "red.shared.add.u32 [tile], 1;",
        ),
        (
            "async-read",
            COPY.format("bar.sync 0; ld.shared.b32 %r0, [%r1];"),
            COPY.format("cp.async.wait_group 0; ld.shared.b32 %r0, [%r1];"),
        ),
        (
            "async-read",
            COPY.format("cp.async.wait_group 1; ld.shared.b32 %r0, [%r1];"),
            COPY.format("cp.async.commit_group; cp.async.wait_group 1; ld.shared.b32 %r0, [%r1];"),
        ),
        (
            "race",
            COPY.format("bar.sync 0; cp.async.wait_group 0; ld.shared.b32 %r0, [tile];"),
            COPY.format("cp.async.wait_group 0; bar.sync 0; ld.shared.b32 %r0, [tile];"),
        ),
        ("divergent-barrier", SOME + "bar.sync 0; other:", SOME + "mov.b32 %r0, 1; other: bar.sync 0;"),
        ("divergent-barrier", SOME + "bar.sync 0; ret; other: bar.sync 0;", "bar.sync 0;"),
        (
            "divergent-barrier",
            "setp.lt.u32 %p0, %t, 16; @%p0 bar.sync 0;",
            "setp.lt.u32 %p0, %t, 64; @%p0 bar.sync 0;",
        ),
    ],
)
def test_planted_fault(kind, faulty, clean):
    assert kinds(faulty) == {kind}
    assert kinds(clean) == set()


def test_races_between_blocks():
    body = "mov.u32 %r0, %ctaid.x; st.global.b32 [%at0], %r0;"
    assert kinds(body, grid=2, global_races=True) == {"race"}
    assert kinds(body, grid=2, global_races=True, blocks=[1]) == set()


def test_a_finding_names_the_thread_and_is_raised():
    with pytest.raises(
        ptx.KernelFault, match=r"thread \(31,0,0\) of block \(0,0,0\) reads 4 bytes at byte 128"
    ):
        launch("ld.global.b32 %r0, [%at0+4];", np.zeros(32, np.uint32))


def test_an_endless_loop_is_stopped():
    with pytest.raises(ptx.Endless, match="has not ended"):
        launch("again: bra again;", max_steps=100)


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [("b32 %r0", 4, 0), ("b32 %r0", 0, 0), ("b32 %r0", 8, 1), ("b32 %r0", 128, 31), ("b16 %h0", 2, 0)]
    + [
        ("v4.b32 {%r0, %r2, %r3, %r4}", stride, conflicts)
        for stride, conflicts in ((16, 0), (80, 0), (64, 12))
    ],
)
def test_bank_conflicts(access, stride, conflicts):
    body = f"mov.u32 %r9, tile; mad.lo.u32 %r1, %t, {stride}, %r9; ld.shared.{access}, [%r1];"
    profile = launch(body, grid=3, profile=True).profile
    assert (profile.bank_conflicts, profile.loop_bank_conflicts) == (3 * conflicts, 0)


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (4, 4), (64, 32)])
def test_sectors(stride, sectors):
    run = launch("ld.global.b32 %r0, [%at0];", np.zeros(512, np.uint32), stride=stride, profile=True)
    assert run.profile.sectors_read == {"argument 0": sectors}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("not PTX at all", "expected a directive"),
        (text("add.u32 %r0, %r1, 1;")[:-10], "ends too early"),
        (text("add.u32 %r0, %r1 %r2;"), "expected ',' or ';'"),
        (text("add.u32 %r0, %r1;"), "takes 3 operands"),
        (text("add.u32 %r0, %r99, 1;"), "not a declared register"),
        (text("add.u64 %r0, %r1, 1;"), "cannot hold"),
        (text("bra nowhere;"), "label that does not exist"),
    ],
)
def test_malformed_ptx(source, message):
    with pytest.raises(UsageError, match=message):
        ptx.run(ptx.only_kernel(ptx.parse(source)), 1, 1, [0, 0])
