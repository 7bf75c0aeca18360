"""Helpers that the tests of several packages share: `from support.NAME import ...`."""
