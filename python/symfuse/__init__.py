"""A symbolic superoptimizer for tensor programs."""
