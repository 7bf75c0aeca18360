"""The search: variants by saturation, families of kernels from them, and symbolic pruning."""
