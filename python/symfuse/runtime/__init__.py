"""Loads compiled modules, reads their launch plans, and launches kernels on CUDA.

A bundle carries `modules`, `cuda` and `replay` to machines with no compiler. So those import only each other
(by relative imports), NumPy and the IREE runtime.
"""

PREPARE = "sgraph_prepare"
"""The function of a module that computes what it keeps of the weights among its arguments."""
