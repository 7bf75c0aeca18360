"""Runs passes for a native tool. passes/transport.cpp is the other end.

A request is a pass name, its options and a module as bytecode. The answer is any number of diagnostics
(severity, location, message), then either `module` and bytecode, or `failed`.
"""

import io
import socket
import struct

from iree.compiler import ir

from symfuse.native import new_context
from symfuse.passes import receipt
from symfuse.passes.diagnostics import failure_diagnostics
from symfuse.passes.registry import pass_class
from symfuse.sgraph import dialect

_LENGTH = struct.Struct("=Q")
_FORWARDED = {ir.DiagnosticSeverity.REMARK: "remark", ir.DiagnosticSeverity.WARNING: "warning"}


class _Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._reader = self._socket.makefile("rb")

    def receive(self) -> bytes:
        header = self._reader.read(_LENGTH.size)
        if len(header) < _LENGTH.size:
            raise ConnectionResetError
        return self._reader.read(*_LENGTH.unpack(header))

    def send(self, *fields: str | bytes) -> None:
        encoded = [field.encode(errors="replace") if isinstance(field, str) else field for field in fields]
        self._socket.sendall(b"".join(_LENGTH.pack(len(field)) + field for field in encoded))

    def forward(self, diagnostic: ir.Diagnostic) -> bool:
        """Errors are not forwarded here: the ones that matter arrive as exceptions."""
        if diagnostic.severity in _FORWARDED:
            self.send(_FORWARDED[diagnostic.severity], str(diagnostic.location), diagnostic.message)
        return True


def serve(descriptor: int) -> None:
    """Answer requests until the host hangs up."""
    channel = _Channel(descriptor)
    try:
        while True:
            name, options = (channel.receive().decode(errors="surrogateescape") for _ in range(2))
            _answer(channel, name, options, channel.receive())
    except ConnectionError:
        return


def _answer(channel: _Channel, name: str, options: str, bytecode: bytes) -> None:
    context = new_context()
    # The search forks, which threads would make unsafe.
    # The host has already judged which dialects it accepts.
    context.allow_unregistered_dialects = True
    location = ir.Location.unknown(context)
    with context, context.attach_diagnostic_handler(channel.forward):
        try:
            receipt.record_start()
            dialect.load(context)
            module = ir.Module.parse(bytecode)
            location = module.operation.location
            pass_class(name).parse(options).run(module)
            module.operation.verify()
            result = io.BytesIO()
            module.operation.write_bytecode(result)
            receipt.record_success(module.operation)
        except Exception as failure:
            for place, message in failure_diagnostics(name, failure, location):
                channel.send("error", str(place), message)
            receipt.record_failure(failure)
            channel.send("failed")
        else:
            channel.send("module", result.getvalue())
