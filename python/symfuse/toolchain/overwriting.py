"""Refuses a compile whose outputs, ours or those of IREE's flags, include a file that it reads."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from symfuse.files import Name, keep_inputs
from symfuse.toolchain.flags import flag_name
from symfuse.toolchain.source import Input

_WRITING_FLAG = re.compile(r"^o$|output|dump|export|splat|reproducer|trace|log-actions|-to$")


def inputs_of(module: Input) -> list[Name]:
    """The user's files behind the module."""
    if module.origin is None:
        return [os.path.realpath("/dev/stdin")] if module.name == "<stdin>" else []
    if module.lifted:
        return [*module.lifted]
    return [
        module.origin,
        *(_external_data(module.origin) if module.origin.suffix.lower() == ".onnx" else ()),
    ]


def check_outputs(module: Input, outputs: Sequence[Name | None], flags: Sequence[str], *others: Name) -> None:
    """`others` are further inputs."""
    written, read = [output for output in outputs if output], [*others]
    for flag, following in zip(flags, [*flags[1:], ""]):
        if name := flag_name(flag):
            # A parameter archive is named as SCOPE=FILE.
            values = flag.split("=")[1:] or [following]
            (written if _WRITING_FLAG.search(name) else read).extend(values)
    if any(map(os.path.isfile, written)):
        keep_inputs(written, [*inputs_of(module), *read])


def _external_data(model: Path) -> Iterator[Path]:
    import onnx

    for tensor in onnx.load(model, load_external_data=False).graph.initializer:
        yield from (model.parent / entry.value for entry in tensor.external_data if entry.key == "location")
