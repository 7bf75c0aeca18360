"""One term, one value: where a family computes a subterm at several places, all must round it alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from symfuse.algebra import Axis, Definition, DType, Term, apply, rebuild, walk
from symfuse.algebra.likeness import Likeness, first_element
from symfuse.sgraph.ir import Kernel


def _phases(kernel: Kernel) -> Iterator[tuple[Axis | None, list[Term]]]:
    """What each loop computes, with its axis, and then what the kernel stores."""
    for loop in kernel.loops:
        yield loop.axis, [*(carry.update for carry in loop.carries), *(store.term for store in loop.stores)]
    yield None, [store.term for store in kernel.stores]


def with_shared_products_rounded(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """A back end may fuse any product into the addition that takes it, unless it is `rounded`.

    That is safe only if the product, and all that is made from it point by point, has a single use.
    """
    like = Likeness(*(term for kernel in kernels for term in kernel.terms))
    uses = Counter[int]()
    for _, roots in (phase for kernel in kernels for phase in _phases(kernel)):
        uses.update(map(like, roots))
        uses.update(like(arg) for node in walk(*roots) for arg in node.args)
    repeated: set[int] = set()
    for number in reversed(range(len(like.examples))):
        makers = (user for user in like.users[number] if not like.examples[user].is_reduction)
        if uses[number] > 1 or not repeated.isdisjoint(makers):
            repeated.add(number)

    def must_round(operand: Term, user: Term) -> bool:
        if operand.op != "mul" or operand.dtype is not DType.F32:
            return False
        if user.op == "sum" and operand.args[0].free == operand.args[1].free:
            return len(like.users[like(operand)]) > 1
        return user.op in ("add", "sub") and like(operand) in repeated

    def marked(kernel: Kernel) -> Kernel:
        # The back ends know an update by its form, and add its two parts without fusing.
        updates = {carry.update for loop in kernel.loops for carry in loop.carries}
        done: dict[Term, Term] = {}
        for node in walk(*kernel.terms):
            rounds = [node not in updates and must_round(arg, node) for arg in node.args]
            args = (
                apply("rounded", done[arg]) if mark else done[arg] for arg, mark in zip(node.args, rounds)
            )
            done[node] = rebuild(node, args)
        return _changed(kernel, done.__getitem__)

    return tuple(map(marked, kernels))


def _changed(kernel: Kernel, change: Callable[[Term], Term]) -> Kernel:
    def stores(old: tuple[Definition, ...]) -> tuple[Definition, ...]:
        return tuple(replace(store, term=change(store.term)) for store in old)

    loops = tuple(
        replace(
            loop,
            carries=tuple(replace(carry, update=change(carry.update)) for carry in loop.carries),
            stores=stores(loop.stores),
        )
        for loop in kernel.loops
    )
    return replace(kernel, loops=loops, stores=stores(kernel.stores))


def repeats_a_decisive_sum(kernels: Sequence[Kernel]) -> bool:
    """Whether a sum under an extreme, or one that is `rounded`, is computed at more than one place.

    Two places add in different orders, and then no score equals the maximum of the scores.
    """
    decisive = set(map(first_element, _decisive_sums(kernels)))
    if not decisive:
        return False
    places: dict[Term, set[tuple[object, ...]]] = defaultdict(set)
    for number, kernel in enumerate(kernels):
        for phase, (axis, roots) in enumerate(_phases(kernel)):
            for node in walk(*roots):
                if _is_sum(node) and (first := first_element(node)) in decisive:
                    places[first].add((number, phase if axis in node.free else None, node))
    return any(len(found) > 1 for found in places.values())


def _is_sum(term: Term) -> bool:
    return term.op in ("sum", "prod") and term.dtype.is_float


def _decisive_sums(kernels: Sequence[Kernel]) -> Iterator[Term]:
    wanted = set[object]()
    for kernel in reversed(kernels):
        updates = {carry.state.attr: carry.update for loop in kernel.loops for carry in loop.carries}
        stack = [store.term for store in kernel.all_stores if store.tensor in wanted]
        for node in walk(*kernel.terms):
            if node.op in ("max", "min") or (node.op == "rounded" and node.args[0].op != "mul"):
                stack.append(node.args[0])
        seen = set(stack)
        while stack:
            node = stack.pop()
            if _is_sum(node):
                yield node
                continue
            if node.op == "load":
                wanted.add(node.attr)
            sources = [updates[node.attr]] if node.op == "state" else node.args
            stack += (source for source in sources if source not in seen)
            seen.update(sources)
