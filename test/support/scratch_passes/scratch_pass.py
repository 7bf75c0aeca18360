"""A stand-in for the pipeline, for testing everything around the passes."""

import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from iree.compiler import ir

from symfuse.errors import CompileError, UsageError
from symfuse.passes import trial
from symfuse.passes.base import Pass, option, remark, warning
from symfuse.sgraph.dialect.syntax import place


@dataclass(frozen=True)
class Scratch(Pass):
    name = "sgraph-superoptimize"
    do: str = option("nothing", help="the method to call")
    note: str | None = option(None, help="a file to write what it saw to")
    device: str | None = option(None, help="unused")
    strict: bool = option(False, help="unused")
    report: str | None = option(None, help="unused")

    def apply(self, module):
        getattr(self, self.do)(module)

    def nothing(self, module):
        print("a stray print", flush=True)

    def describe(self, module):
        Path(self.note).write_text(f"{os.getpid()} {hash('seed')}\n{module}")

    def comment(self, module):
        first, second = list(module.regions[0].blocks[0])[:2]
        remark(first.location, "first, 100% {plain} é")
        warning(second.location, "second")

    def fail(self, module):
        raise CompileError("cannot go on", place(module.regions[0].blocks[0].operations[0].operation))

    def refuse(self, module):
        raise UsageError("unknown device 'toaster'")

    def crash(self, module):
        return 1 / 0

    def die(self, module):
        os.kill(os.getpid(), signal.SIGKILL)

    def corrupt(self, module):
        ir.Operation.create("func.return", ip=ir.InsertionPoint(module.regions[0].blocks[0]))

    def confuse_iree(self, module):
        """Leave valid IR that IREE cannot compile."""
        other = ir.Module.parse("util.func public @f(%x: f32) { vector.print %x : f32  util.return }")
        module.regions[0].blocks[0].append(other.body.operations[0])

    def spoil_unless_tried(self, module):
        """Stand for a kernel that IREE rejects, and that a trial would have kept out."""
        with open(self.note, "a") as note:
            note.write("deferred " if os.environ[trial.DEFER_VARIABLE] else "tried ")
        if not trial.failures(["no such op"], "no such target"):
            self.confuse_iree(module)

    def hang(self, module):
        """Leave a temporary file and a child in a session of its own, and wait."""
        child = subprocess.Popen(["sleep", "120"], start_new_session=True)
        _, litter = tempfile.mkstemp()
        Path(f"{self.note}.new").write_text(f"{os.getppid()} {os.getpid()} {child.pid} {litter}")
        os.rename(f"{self.note}.new", self.note)
        child.wait()
