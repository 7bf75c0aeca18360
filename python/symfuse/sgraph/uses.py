"""One term, one value: where a family computes a subterm at several places, all must round it alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symfuse.algebra import Axis, Definition, DType, Term, apply, rebuild, walk
from symfuse.algebra.likeness import Likeness, first_element
from symfuse.sgraph.ir import Kernel, Loop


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
        match operand, user.op:
            case Term(op="mul", dtype=DType.F32, args=(left, right)), "sum" if left.free == right.free:
                return len(like.users[like(operand)]) > 1
            case Term(op="mul", dtype=DType.F32), "add" | "sub":
                return like(operand) in repeated
        return False

    def marked(kernel: Kernel) -> Kernel:
        # The back ends know an update by its form, and add its two parts without fusing.
        updates = {carry.update for loop in kernel.loops for carry in loop.carries}
        done: dict[Term, Term] = {}
        for node in walk(*kernel.terms):
            rounds = [node not in updates and must_round(arg, node) for arg in node.args]
            args = zip([done[arg] for arg in node.args], rounds)
            done[node] = rebuild(node, (apply("rounded", arg) if mark else arg for arg, mark in args))

        def stores(old: tuple[Definition, ...]) -> tuple[Definition, ...]:
            return tuple(replace(store, term=done[store.term]) for store in old)

        def loop(old: Loop) -> Loop:
            carries = tuple(replace(carry, update=done[carry.update]) for carry in old.carries)
            return replace(old, carries=carries, stores=stores(old.stores))

        return replace(kernel, loops=tuple(map(loop, kernel.loops)), stores=stores(kernel.stores))

    return tuple(map(marked, kernels))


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
            match node:
                case Term(op="rounded", args=(Term(op="mul"),)):
                    pass  # This only keeps a product from being fused, and decides nothing.
                case Term(op="max" | "min" | "rounded", args=(operand,)):
                    stack.append(operand)
                case Term(op="ranked", args=(operand, _)):
                    stack.append(operand)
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
