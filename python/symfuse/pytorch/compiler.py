"""Compiles a graph that AOTAutograd has traced: each piece of it becomes a module of launch tables."""

import bisect
import functools
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from torch.fx import GraphModule, Node

from symfuse.driver.compile import Build
from symfuse.passes.progress import activity
from symfuse.pytorch import storing
from symfuse.pytorch.compiled import Code, CompiledGraph, CompiledPiece, Interface
from symfuse.pytorch.gpu_target import gpu_options
from symfuse.pytorch.partition import Partition, Piece, piece_name
from symfuse.pytorch.placement import Placement
from symfuse.pytorch.settings import Settings
from symfuse.pytorch.tensors import CACHE_LINE
from symfuse.pytorch.translation import Translation
from symfuse.runtime import tracing
from symfuse.runtime.tables import Module
from symfuse.toolchain.source import opened
from symfuse.toolchain.stock import compile_stock
from symfuse.tune import modules

# Finding the operator that a compile fails on takes several compiles.
_MOST_SEARCHES = 8


class Compiler:
    """`is_final` turns false once something has happened that may go better another time."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.is_final = settings, True
        self._target, options = "cpu", dict(settings.options)
        if settings.gpu:
            self._folder = tempfile.TemporaryDirectory(prefix="symfuse-")
            self._target, options = "sm_80", gpu_options(settings.gpu, Path(self._folder.name)) | options
        self._flags = [*settings.iree_flags, *tracing.FLAGS]
        if settings.alignment < CACHE_LINE:
            self._flags.append(f"--iree-stream-resource-min-offset-alignment={settings.alignment}")
        self._build = Build(self._target, self._flags, options)
        self._modules: dict[bytes, Module] = {}

    def compile(self, graph: GraphModule, weights: Collection[Node] = ()) -> CompiledGraph:
        placement, searches = Placement(graph, self._settings.device), 0
        with activity("compiling a graph") as say:
            while True:
                partition, pieces = Partition(graph, placement.compiled()), dict[str, CompiledPiece]()
                try:
                    # Each piece writes the report anew, so the largest comes last.
                    for stage, piece in sorted(partition.pieces.items(), key=lambda item: len(item[1].work)):
                        say(f"compiling part {len(pieces) + 1} of {len(partition.pieces)} of a graph")
                        pieces[piece_name(stage)] = self._piece(graph, piece, weights)
                    break
                except Exception as failure:  # IREE's importer raises errors of many kinds.
                    if self._settings.options.get("strict"):
                        raise
                    searches += 1
                    say("looking for the operator that cannot be compiled")
                    culprit = self._culprit(graph, partition, piece) if searches <= _MOST_SEARCHES else None
                    self.is_final &= culprit is not None
                    for node in [culprit] if culprit else piece.work:
                        placement.refuse(node, f"the compile failed: {failure}")
        return CompiledGraph(
            Code.of(partition.assemble(), graph), pieces, self._settings.device, placement.reasons
        )

    def _piece(self, graph: GraphModule, piece: Piece, weights: Collection[Node]) -> CompiledPiece:
        translation = Translation(graph, piece, weights)
        interface = translation.interface(self._settings.device)
        module = self._module(translation, interface)
        plain = functools.partial(self._plain, graph, piece, interface) if module.weights else None
        return CompiledPiece(interface, module, self._settings.alignment, plain)

    def _plain(self, graph: GraphModule, piece: Piece, interface: Interface) -> Module:
        return self._module(Translation(graph, piece), interface)

    def _module(self, translation: Translation, interface: Interface) -> Module:
        if translation.meaning not in self._modules:
            key = self._settings.is_repeatable and modules.key(translation.meaning, *self._settings.facts)
            if not key or (module := storing.get(key)) is None:
                with opened(translation.source) as source:
                    result = self._build.run(source, source.folder / "output")
                    hal_ir = (source.folder / "output").read_text(encoding="utf-8")
                sys.stderr.write(result.log if self._settings.remarks else "")
                module = _traced(hal_ir, interface, translation.sizes)
                if "the search failed" in result.log:  # A job was killed.
                    self.is_final = False
                elif key:
                    storing.put(key, module)
            self._modules[translation.meaning] = module
        return self._modules[translation.meaning]

    def _culprit(self, graph: GraphModule, partition: Partition, piece: Piece) -> Node | None:
        """The work to take out of a piece that failed: the end of its shortest start that IREE rejects."""

        def is_rejected(length: int) -> bool:
            try:
                translation = Translation(graph, partition.piece(piece.work[:length]))
                hal_ir = compile_stock(
                    translation.source, target=self._target, iree_flags=self._flags
                ).decode()
                interface = translation.interface(self._settings.device)
                _traced(hal_ir, interface, translation.sizes)
            except Exception:
                return True
            return False

        if not is_rejected(len(piece.work)):
            return None
        return piece.work[bisect.bisect_left(range(1, len(piece.work)), True, key=is_rejected)]


def _traced(hal_ir: str, interface: Interface, sizes: Sequence[int]) -> Module:
    widths = [operand.dtype.itemsize for operand in interface.arguments]
    return tracing.trace(hal_ir, interface.module_arguments(sizes), widths)
