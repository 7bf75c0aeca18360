"""Each invariant of the data model is reported when it is broken."""

from dataclasses import replace

import pytest

from support.regions import F32, ZERO, decoding, projection
from symfuse.algebra import Axis, DType, Tensor, cast, index, reduce, scalar, size, state
from symfuse.sgraph.ir import Schedule, Split
from symfuse.sgraph.wellformed import convention_faults, family_faults, kernel_faults, region_faults

REGION = projection()
(FAMILY,) = REGION.families
(KERNEL,) = FAMILY.kernels
(LOOP,) = KERNEL.loops
(CARRY,) = LOOP.carries
(STORE,) = KERNEL.stores
m, n, k = *KERNEL.grid, LOOP.axis
x, w = REGION.program.inputs
TILES = {"m": 8, "n": 16, "k": 32}
COPY = replace(STORE, tensor=Tensor("copy", (8, 64, 32), F32), axes=(m, n, k), term=x[m, k])


def with_loop(**changes):
    return replace(KERNEL, loops=(replace(LOOP, **changes),))


def with_carry(**changes):
    return with_loop(carries=(replace(CARRY, **changes),))


def with_store(**changes):
    return replace(KERNEL, stores=(replace(STORE, **changes),))


def messages(faults):
    return "\n".join(fault.message for fault in faults)


@pytest.mark.parametrize("region", [REGION, decoding()])
def test_a_good_region_has_no_faults(region):
    assert not messages(region_faults(region))
    assert not messages(convention_faults(region.families[0].kernels[0]))


KERNEL_CASES = {
    "lacks its loop's axis 'k'": with_loop(stores=(replace(STORE, term=ZERO),)),
    "uses the state 'dot' where": with_loop(stores=(replace(COPY, term=CARRY.state),)),
    "both a window and stores": with_loop(stores=(COPY,), window=(index(0), m + 1)),
    "no index over the grid's axes": with_loop(window=(index(0), m + k)),
    "carries the state 'dot' a second time": with_loop(carries=(CARRY, CARRY)),
    "leaves the axis 'k' unbound": with_carry(update=CARRY.state + x[m, k]),
    "its loop's axis 'k'": with_carry(state=state("dot", [m, n, k], F32)),
    "its initial is f16": with_carry(initial=cast(ZERO, DType.F16)),
    "must carry a state": with_carry(state=ZERO),
    "but the loop carries dot[m, n]": with_store(term=state("dot", [m], F32)),
    "reduces a state over the grid's axis 'n'": with_store(term=reduce("sum", n, CARRY.state)),
    "lists the axis 'm' twice": with_store(axes=(m, m, n)),
    "has axes of 16384 points for the 512": with_store(axes=(m, n, k)),
    "gives f16 to 'y'": with_store(term=cast(CARRY.state, DType.F16)),
    "stores nothing": replace(KERNEL, stores=()),
    "the axis of none of its loops": replace(KERNEL, split=Split(n, m)),
    "not in its grid": replace(KERNEL, split=Split(k, Axis("p", size("parts")))),
    "tile size 1 for 'm'": replace(KERNEL, split=Split(k, m), schedule=Schedule(TILES, "rows")),
    "no tile size for 'k'": replace(KERNEL, schedule=Schedule({"m": 1, "n": 1}, "rows")),
    "a tile size for 'j'": replace(KERNEL, schedule=Schedule(TILES | {"j": 1}, "rows")),
    "more only with a split": replace(KERNEL, schedule=Schedule(TILES, "rows", parts=2)),
}


@pytest.mark.parametrize("message", KERNEL_CASES)
def test_kernel_faults(message):
    assert message in messages(kernel_faults(KERNEL_CASES[message]))


FAMILY_CASES = {
    "never stores its result 'y'": replace(FAMILY, kernels=(with_store(tensor=Tensor("t", (8, 64), F32)),)),
    "is already stored": replace(FAMILY, kernels=(KERNEL, KERNEL)),
    "the program does not define": replace(FAMILY, results=(x,)),
    "no earlier kernel stores": replace(FAMILY, kernels=(with_store(term=STORE.tensor[m, n]),)),
    "uses 'scale'": replace(FAMILY, kernels=(with_store(term=scalar("scale", F32)),)),
    "run-time sizes alone": replace(FAMILY, when=x[0, 0] < 0),
}


@pytest.mark.parametrize("message", FAMILY_CASES)
def test_family_faults(message):
    assert message in messages(family_faults(FAMILY_CASES[message], REGION.program))


def test_the_last_family_runs_for_all_sizes():
    region = decoding()
    assert "must have no condition" in messages(region_faults(replace(region, families=region.families[:1])))


def test_an_update_must_combine_a_reduction():
    assert "does not combine" in messages(convention_faults(with_carry(update=CARRY.state - CARRY.meaning)))
