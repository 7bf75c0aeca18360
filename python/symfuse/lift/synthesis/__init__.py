"""Imperative statements to closed forms: guess each loop invariant, test it, and prove it."""
