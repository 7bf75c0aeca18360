"""Choosing sizes: device descriptions, pruning, cost models and the cache."""
