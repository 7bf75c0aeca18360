"""Which stored values make one region."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from symfuse.importer.demand import Demand
from symfuse.importer.nodes import Node

_MOST_DEFINITIONS = 12
_MOST_TENSORS = 48
# A region may grow this far where that makes it cheaper.
_MOST_JOINED = 32


@dataclass(frozen=True)
class Closure:
    """The nodes that a root's term inlines, itself among them, and the stored or opaque ones they read."""

    members: list[Node]
    leaves: list[Node]


class Roots:
    """A block's stored nodes, in order. `readers` has the places of those that read each node."""

    def __init__(self, nodes: list[Node], demand: Demand) -> None:
        self.nodes, self.demand = nodes, demand
        self.places = {root: place for place, root in enumerate(nodes)}
        self.closures = {root: self._closure(root) for root in nodes}
        self.readers: dict[Node, list[int]] = defaultdict(list)
        for place, root in enumerate(nodes):
            for leaf in self.closures[root].leaves:
                self.readers[leaf].append(place)

    def _closure(self, root: Node) -> Closure:
        members, leaves, stack = {root: None}, dict[Node, None](), [root]
        while stack:
            for node in stack.pop().reads:
                if node.term is None or node in self.places:
                    leaves[node] = None
                elif node not in members:
                    members[node] = None
                    stack.append(node)
        return Closure(list(members), list(leaves))

    def leaves(self, group: Collection[Node]) -> list[Node]:
        found = (leaf for root in group for leaf in self.closures[root].leaves)
        return [leaf for leaf in dict.fromkeys(found) if leaf not in group]

    def is_needed_outside(self, root: Node, group: Collection[Node]) -> bool:
        return root in self.demand.outputs or any(self.nodes[at] not in group for at in self.readers[root])

    def groups(self, changed: Callable[[list[Node]], Collection[Node]]) -> list[list[Node]]:
        """The runs, each with every earlier value that only it reads and that the search would change.

        `changed` gives those of a group. Such a value may move past other regions and past IREE's ops.
        """
        groups = [self.nodes[start:stop] for start, stop in self._runs()]
        taken: set[Node] = set()
        for group in reversed(groups):
            group[:] = [root for root in group if root not in taken]
            while group and len(group) < _MOST_JOINED:
                earlier = (leaf for leaf in self.leaves(group) if leaf in self.places)
                private = [root for root in earlier if not self.is_needed_outside(root, group)]
                wider = sorted([*private, *group], key=self.places.__getitem__)
                if not (moved := private and set(private).intersection(changed(wider))):
                    break
                group[:] = [root for root in wider if root in moved or root in group]
                taken |= moved
        return list(filter(None, groups))

    def _runs(self) -> Iterator[tuple[int, int]]:
        """A run ends where a single value carries the computation on, as the residual stream does between the
        halves of a layer.

        The test is local, so repeated layers are cut alike. Tensors that are read all through the model, such
        as masks, do not count. A region runs where its last root stood, so a run also ends before any op of
        IREE's that needs one of its results.
        """
        roots, closures, readers, outputs = self.nodes, self.closures, self.readers, self.demand.outputs
        start, live_until, deadline = 0, 0, float("inf")
        for place, root in enumerate(roots):
            for node in (*closures[root].leaves, *roots[max(start, place - 1) : place]):
                uses = readers[node]
                if uses and uses[-1] - uses[0] <= _MOST_DEFINITIONS and not node.tensor.constant:
                    live_until = max(live_until, uses[-1])
            # A result and the row-wise work on it, such as a sum and its norm, can share one kernel.
            follower = readers[root][0] if root in outputs and readers[root] else None
            if follower == place + 1 and not any(n.contracts for n in closures[roots[follower]].members):
                live_until = max(live_until, follower)
            deadline = min(deadline, outputs.get(root, deadline))
            last = place + 1 == len(roots)
            tensors = {leaf for root in roots[start : place + 2] for leaf in closures[root].leaves}
            if (
                last
                or live_until <= place
                or len(tensors) > _MOST_TENSORS
                or roots[place + 1].position >= deadline
                or place + 1 - start == _MOST_DEFINITIONS
            ):
                yield start, place + 1
                start, live_until, deadline = place + 1, 0, float("inf")
