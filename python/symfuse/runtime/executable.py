"""Reads the FlatBuffer in which IREE stores a CUDA executable: its PTX, and how to launch each kernel."""

import struct

from symfuse.errors import Unsupported
from symfuse.runtime.tables import Export

_MAGIC, _HEADER_BYTES = b"CDA1", 64


def read_executable(data: bytes) -> tuple[list[str], list[Export]]:
    """The PTX modules, and the exports in order of their ordinals."""
    if not data.startswith(_MAGIC):
        raise Unsupported("the module was not compiled for CUDA")
    data = data[_HEADER_BYTES:]

    def word(position: int) -> int:
        return int(struct.unpack_from("<I", data, position)[0])

    def fields(pointer: int) -> dict[int, int]:
        table = pointer + word(pointer)
        layout = table - struct.unpack_from("<i", data, table)[0]
        (size,) = struct.unpack_from("<H", data, layout)
        offsets = struct.unpack_from(f"<{size // 2 - 2}H", data, layout + 4)
        return {number: table + offset for number, offset in enumerate(offsets) if offset}

    def tables(pointer: int) -> list[dict[int, int]]:
        vector = pointer + word(pointer)
        return [fields(vector + 4 + 4 * index) for index in range(word(vector))]

    def text(pointer: int) -> str:
        start = pointer + word(pointer)
        return data[start + 4 : start + 4 + word(start)].decode().rstrip("\0")

    root = fields(0)
    exports = [
        Export(
            text(export[1]), struct.unpack_from("<3I", data, export[2]), word(export[3]) if 3 in export else 0
        )
        for export in tables(root[0])
    ]
    return [text(module[0]) for module in tables(root[1])], exports
