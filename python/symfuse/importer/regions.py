"""Cutting a module into regions: what goes into terms, what stays with IREE, and where each region ends."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse.algebra import Program, Term, tensors_of
from symfuse.importer import channels
from symfuse.importer.assemble import assemble, inlined
from symfuse.importer.attributes import operations
from symfuse.importer.boundaries import choose_stored
from symfuse.importer.demand import Demand, find_demand, is_compute
from symfuse.importer.graph import Globals, Graph, read_block
from symfuse.importer.grouping import Roots
from symfuse.importer.guards import guarded
from symfuse.importer.nodes import Node
from symfuse.importer.roundings import with_roundings
from symfuse.importer.scope import Origin, Scope

Changed = Callable[[Program], Collection[str]]
"""The names of the definitions that the search would rewrite together with their users."""

_CONTAINERS = (
    "func.func",
    "util.func",
    "scf.for",
    "scf.while",
    "scf.if",
    "scf.index_switch",
    "scf.execute_region",
)


@dataclass(frozen=True, eq=False)
class Cut:
    """A region before it is outlined. It stays valid while the module's other cuts are outlined.

    `source` has the nodes whose ops compute the program, in order; IREE needs those of `staying` too.
    `symbols` gives the program's name for each of the scope's symbols.
    """

    program: Program
    location: ir.Location
    input_nodes: tuple[Node, ...]
    output_nodes: tuple[Node, ...]
    source: tuple[Node, ...]
    staying: tuple[Node, ...]
    symbols: Mapping[Term, Term]
    scope: Scope
    all_scopes: list[Scope]

    @property
    def inputs(self) -> list[ir.Value]:
        """The value of each of the program's inputs."""
        return [node.value for node in self.input_nodes]

    @property
    def scalars(self) -> list[Origin]:
        """Where each of the program's scalars comes from."""
        return [self.scope.origins[symbol] for symbol in self.symbols]

    @property
    def outputs(self) -> list[ir.Value]:
        """The value that each of the program's outputs replaces."""
        return [node.value for node in self.output_nodes]

    @property
    def ops(self) -> list[ir.Operation]:
        inside = (node for node in self.source if node.position >= 0)
        return list(dict.fromkeys(op for node in inside for op in (*node.extracts, node.op)))


def find_regions(
    module: ir.Module | ir.Operation, changed: Changed = lambda program: ()
) -> tuple[list[Cut], list[tuple[ir.Location, str]]]:
    """The regions of every function, and the location and reason of each compute op that stays with IREE."""
    cuts: list[Cut] = []
    scopes: list[Scope] = []
    left_alone: list[tuple[ir.Location, str]] = []
    for block, constants in _blocks(module.operation, None):
        graph = read_block(block, constants, whole=False)
        demand = find_demand(graph)
        scopes.append(graph.scope)
        cuts += _cuts(graph, demand, scopes, changed)
        left = [(position, op, reason) for position, op, reason in graph.unread if is_compute(op)]
        left_alone += [
            (op.location, reason) for _, op, reason in sorted(left + demand.left, key=lambda x: x[0])
        ]
    return cuts, left_alone


def choose_layouts(module: ir.Operation) -> None:
    """Change the module in place, so that what regions store has the best order of dimensions."""
    for block, constants in list(_blocks(module, None)):
        if channels.may_slide(block):
            graph = read_block(block, constants, whole=False)
            demand = find_demand(graph)
            for node, order in channels.orders(_stored_terms(graph, demand), demand.outputs).items():
                channels.lay_out(node, order)


def _stored_terms(graph: Graph, demand: Demand) -> dict[Node, Term]:
    nodes, by_tensor = [node for node in graph.nodes if node.term is not None], graph.scope.by_tensor
    roots = choose_stored(nodes, by_tensor, set(demand.outputs), set(filter(channels.is_marked, nodes)))
    stored = set(roots)
    return {root: inlined(root, by_tensor, stored) for root in roots}


def _blocks(op: ir.Operation, constants: Globals | None) -> Iterator[tuple[ir.Block, Globals]]:
    if constants is None or op.name == "builtin.module":
        constants = Globals(op)
    for region in op.regions:
        for block in region.blocks:
            if op.name in _CONTAINERS:
                yield block, constants
            for inner in operations(block):
                if inner.name in (*_CONTAINERS, "builtin.module"):
                    yield from _blocks(inner, constants)


def _cuts(graph: Graph, demand: Demand, scopes: list[Scope], changed: Changed) -> list[Cut]:
    scope, every_term = graph.scope, with_roundings(_stored_terms(graph, demand), graph)
    roots = Roots(list(every_term), demand)

    def cut(group: list[Node]) -> Cut:
        outputs = [root for root in group if roots.is_needed_outside(root, group)]
        terms = {root: every_term[root] for root in group}
        leaves = [scope.by_tensor[tensor] for tensor in tensors_of(*terms.values())]
        inputs = [leaf for leaf in dict.fromkeys([*leaves, *roots.leaves(group)]) if leaf not in terms]
        source = sorted(
            dict.fromkeys(node for root in group for node in roots.closures[root].members),
            key=lambda node: int(node.tensor.name[1:]),
        )
        assembly = assemble(terms, inputs, outputs)
        return Cut(
            replace(assembly.program, definitions=tuple(map(guarded, assembly.program.definitions))),
            next((node for node in source if node.reduces), group[0]).value.location,
            (*inputs,),
            (*outputs,),
            (*source,),
            tuple(node for node in source if node in demand.staying),
            assembly.symbols,
            scope,
            scopes,
        )

    def changed_roots(group: list[Node]) -> list[Node]:
        names = changed(program := cut(group).program)
        return [
            root for root, own in zip(group, program.definitions, strict=True) if own.tensor.name in names
        ]

    return list(map(cut, roots.groups(changed_roots)))
