"""Readers that turn what the user has into a `Formula` or a `Trace`."""
