"""Closed forms to source text."""
