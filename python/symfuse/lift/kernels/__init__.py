"""Lifted stages as CPU kernels that update their arrays in place, with sequential loops inside a kernel.

On tensors, each stage of a sequential loop is a dispatch and a copy, and IREE's own code for f64 is slow.
"""
