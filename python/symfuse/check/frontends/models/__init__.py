"""Python files in KernelBench's convention, run with no GPU: PyTorch calls, extensions and Triton kernels."""
