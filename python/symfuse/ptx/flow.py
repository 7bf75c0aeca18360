"""Facts about a kernel's control flow: the order in which to run diverged threads, and where branches
meet."""

from functools import cached_property
from itertools import pairwise

from symfuse.errors import UsageError
from symfuse.ptx.syntax import Kernel, Symbol


class Flow:
    """Basic blocks are named by their first instruction; `end` names the kernel's exit."""

    def __init__(self, kernel: Kernel) -> None:
        self.end = len(kernel.instructions)
        self.targets: dict[int, int] = {}
        for index, instruction in enumerate(kernel.instructions):
            if instruction.opcode in ("ret", "exit"):
                self.targets[index] = self.end
            elif instruction.opcode == "bra":
                label = instruction.operands[0] if instruction.operands else None
                if not isinstance(label, Symbol) or label.name not in kernel.labels:
                    place = f"{kernel.origin}:{instruction.line}"
                    raise UsageError("malformed PTX: a branch to a label that does not exist", place)
                self.targets[index] = kernel.labels[label.name]
        self.starts = {0, self.end, *self.targets.values(), *(index + 1 for index in self.targets)}
        ordered = sorted(self.starts)
        self.successors: dict[int, list[int]] = {self.end: []}
        self.block_of: list[int] = []
        for start, stop in pairwise(ordered):
            self.block_of += [start] * (stop - start)
            jump = [self.targets[stop - 1]] if stop - 1 in self.targets else []
            falls = not jump or kernel.instructions[stop - 1].guard is not None
            self.successors[start] = jump + [stop] * falls
        self._rank = {block: rank for rank, block in enumerate(self._reverse_postorder())}

    def rank(self, index: int) -> tuple[int, int]:
        """Running the lowest rank first lets threads that took different paths meet again early."""
        return self._rank[self.block_of[index]], index

    def meeting_point(self, branch: int) -> int:
        """The first instruction that every path from a branch reaches."""
        block = self.block_of[branch]
        later = self._post_dominators[block] - {block}
        return max(later, key=lambda other: len(self._post_dominators[other]), default=self.end)

    def _reverse_postorder(self) -> list[int]:
        # Far successors are visited first, which ranks a loop's exit after its body.
        order, seen = [], {0}
        stack = [(0, sorted(self.successors[0]))]
        while stack:
            block, waiting = stack[-1]
            if not waiting:
                order.append(block)
                stack.pop()
            elif (successor := waiting.pop()) not in seen:
                seen.add(successor)
                stack.append((successor, sorted(self.successors[successor])))
        return order[::-1]

    @cached_property
    def _post_dominators(self) -> dict[int, set[int]]:
        found = {block: set(self.starts) for block in self.starts} | {self.end: {self.end}}
        changed = True
        while changed:
            changed = False
            for block in sorted(self.starts - {self.end}, reverse=True):
                common = set.intersection(*(found[other] for other in self.successors[block])) | {block}
                changed |= common != found[block]
                found[block] = common
        return found
