"""From scheduled kernels to IREE executables."""
