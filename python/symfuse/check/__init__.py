"""Proves two programs equal, or finds an input on which they differ. The entry point is `api.check`."""
