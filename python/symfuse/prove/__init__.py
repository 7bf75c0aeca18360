"""Proofs: the rule table, the e-graph, the normal form, Z3 lemmas and the numerical gate."""
