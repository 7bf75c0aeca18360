"""Blocks of a cluster that hold one long row between them."""

import math

import pytest

from support import cpu_kernels as kernels
from support.cuda_kernels import BF16, F32, H100
from support.cuda_runs import SM_80, check, edited, planned, scheduled
from symfuse.errors import Unsupported
from symfuse.ptx.profile import SECTOR_BYTES


def shared_by(cluster, **tiles):
    chunks = {"chunk_n": 1 << 14} if "n" not in tiles else {}
    return edited("simt", options={"cluster": cluster, "warps": 2, "stages": 0, **chunks}, **tiles)


@pytest.mark.parametrize(
    ("case", "edit"),
    [
        (kernels.softmax(3, 1001, BF16, whole=True), shared_by(4, m=1)),
        (kernels.softmax("r", "c", F32, r=5, c=700), shared_by(2, m=2, n=256)),
        (kernels.transposes(20, 37), shared_by(2, b=1, m=16, n=32)),
    ],
    ids=["whole rows", "a loop", "a change of layout"],
)
def test_right_and_clean(case, edit):
    assert "barrier.cluster" in check(case, H100, edit, global_races=True).ptx


def test_a_row_too_long_for_a_block_is_read_once():
    case = kernels.softmax(2048, 1 << 17, BF16, whole=True)
    schedule = scheduled(case, H100)[0].schedule
    assert schedule.options["cluster"] > 1
    few = kernels.softmax(2, 1 << 17, BF16, whole=True)
    (profile,) = check(few, H100, lambda _: schedule).profiles
    assert profile.sectors_read.total() * SECTOR_BYTES == 2 * math.prod(few.program.inputs[0].shape)


def test_sm_80_has_no_clusters():
    case = kernels.softmax(2048, 1 << 17, BF16, whole=True)
    assert "cluster" not in scheduled(case, SM_80)[0].schedule.options
    with pytest.raises(Unsupported, match="need sm_90 or later"):
        planned(scheduled(case, SM_80, shared_by(2))[0])
