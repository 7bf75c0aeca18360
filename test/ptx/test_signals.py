"""mbarriers, named barriers, bulk copies and clusters, in kernels of a few lines."""

import numpy as np
import pytest

from support import ptx_text
from symfuse import ptx

PLACES = """.shared .align 8 .b64 flag[2];
mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; mov.u32 %r3, flag; setp.eq.u32 %p0, %t, 0;
"""
SECOND_WARP = "setp.ge.u32 %p1, %t, 32; @%p1 bra second;"
READ_OTHER_WARP = "ld.shared.b32 %r0, [%r2+-128]; st.global.b32 [%at0], %r0;"


def initialize(count):
    return f"@%p0 mbarrier.init.shared.b64 [%r3], {count}; fence.mbarrier_init.release.cluster; bar.sync 0;"


def wait(parity):
    return f"{{ again: mbarrier.try_wait.parity.shared.b64 %p7, [%r3], {parity}; @!%p7 bra again; }}"


def run(body, block=64, cluster=1, grid=None, **options):
    """The kinds of the findings, and the first pointer's words. The second pointer's count from 100."""
    text = ptx_text.text(PLACES + body).replace(")\n{", f")\n.reqnctapercluster {cluster}\n{{", 1)
    out, given = np.zeros(256, np.uint32), np.arange(100, 356, dtype=np.uint32)
    kernel = ptx.only_kernel(ptx.parse(text))
    result = ptx.run(kernel, grid or cluster, block, [out, given], raise_findings=False, **options)
    return {finding.kind for finding in result.findings}, out


def handed_over(start, arrive, meet):
    return run(
        f"{start} {SECOND_WARP} st.shared.b32 [%r2], %t; {arrive} ret; second: {meet} {READ_OTHER_WARP}"
    )


ARRIVE = "mbarrier.arrive.shared.b64 _, [%r3];"


@pytest.mark.parametrize(
    ("start", "arrive", "meet", "findings"),
    [
        ("", "bar.arrive 1, 64;", "bar.sync 1, 64;", set()),
        ("", "bar.arrive 2, 64;", "bar.sync 1, 64;", {"deadlock"}),
        ("", "", "bar.sync 1, 32;", {"race"}),
        (initialize(32), ARRIVE, wait(0), set()),
        (initialize(1), f"bar.warp.sync -1; @%p0 {ARRIVE}", wait(0), set()),
        (initialize(1), f"@%p0 {ARRIVE}", wait(0), {"race"}),
        (initialize(33), ARRIVE, wait(0), {"deadlock"}),
        (initialize(32), ARRIVE, "mbarrier.try_wait.parity.shared.b64 %p7, [%r3], 0;", {"race"}),
        (initialize(32), ARRIVE * 2, wait(1), {"race"}),
        ("", ARRIVE, wait(0), {"undefined", "race"}),
    ],
)
def test_one_warp_hands_data_to_another(start, arrive, meet, findings):
    kinds, out = handed_over(start, arrive, meet)
    assert kinds == findings
    assert findings or out[32:64].tolist() == [*range(32)]


COPY = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
EXPECT = "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r3], 256;"
READ = "ld.shared.b32 %r0, [%r2]; st.global.b32 [%at0], %r0;"


@pytest.mark.parametrize(("meet", "findings"), [(wait(0), set()), ("bar.sync 0;", {"async-read"})])
def test_bulk_load(meet, findings):
    kinds, out = run(f"{initialize(1)} {EXPECT} @%p0 {COPY} [%r1], [%a1], 256, [%r3]; {meet} {READ}")
    assert (kinds, out[:64].tolist()) == (findings, [*range(100, 164)])


@pytest.mark.parametrize(
    ("fence", "end", "findings"),
    [
        ("fence.proxy.async;", "cp.async.bulk.wait_group.read 0;", set()),
        ("", "cp.async.bulk.wait_group.read 0;", {"missing-fence"}),
        ("fence.proxy.async;", "", {"race"}),
    ],
)
def test_bulk_store(fence, end, findings):
    copy = "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%a0], [%r1], 256; cp.async.bulk.commit_group;"
    kinds, out = run(
        f"st.shared.b32 [%r2], %t; {fence} bar.sync 0; {copy} {end} bar.sync 0; st.shared.b32 [%r2], 0;"
    )
    assert (kinds, out[:64].tolist()) == (findings, [*range(64)])


RANK = "mov.u32 %r4, %cluster_ctarank; mad.wide.u32 %at0, %r4, 256, %at0;"
MEET = "barrier.cluster.arrive; barrier.cluster.wait;"


@pytest.mark.parametrize(("meet", "findings"), [(MEET, set()), ("bar.sync 0;", {"race"})])
def test_blocks_of_a_cluster_read_each_other(meet, findings):
    write = "mad.lo.u32 %r0, %r4, 64, %t; st.shared.b32 [%r2], %r0;"
    read = "xor.b32 %r5, %r4, 1; mapa.shared::cluster.u32 %r6, %r2, %r5; ld.shared::cluster.b32 %r0, [%r6];"
    body = f"{RANK} {write} {meet} {read} st.global.b32 [%at0], %r0; {MEET}"
    kinds, out = run(body, cluster=2, grid=6, blocks=[3])
    assert (kinds, out[:128].tolist()) == (findings, [*range(64, 128), *range(64)])


def test_multicast_reaches_every_block():
    first = "setp.eq.and.u32 %p2, %r4, 0, %p0;"
    copy = f"@%p2 {COPY}.multicast::cluster [%r1], [%a1], 256, [%r3], 3;"
    meet = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
    kinds, out = run(f"{RANK} {initialize(1)} {meet} {EXPECT} {first} {copy} {wait(0)} {READ}", cluster=2)
    assert (kinds, out[:128].tolist()) == (set(), [*range(100, 164)] * 2)


def test_no_proof_rests_on_a_single_poll():
    poll = "mbarrier.try_wait.parity.shared.b64 %p7, [%r3], 0;"
    body = f"{PLACES} {initialize(32)} {ARRIVE} {{}} {ptx_text.DOUBLE} {ptx_text.STORE}"
    assert ptx_text.judge(body.replace("{}", wait(0))).verdict == "equivalent"
    assert ptx_text.judge(body.replace("{}", poll)).verdict == "unsupported"
