"""Launches a module's CUDA kernels on a stream and on memory that are someone else's."""
