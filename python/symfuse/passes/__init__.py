"""The MLIR passes, one thin file each, and the worker process that runs them for native tools."""
