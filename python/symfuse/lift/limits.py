"""How much the lifter takes on. Each limit is far above what a numerical kernel needs."""

SOURCE_BYTES = 2_000_000
TOKENS = 1_000_000
"""After macros are expanded."""
STATEMENTS = 5_000
"""After helpers are inlined."""
CALL_DEPTH = 16
LOOP_DEPTH = 12
RANK = 8
SOLVER_QUERIES = 5_000
STEPS = 1_000_000
"""Terms visited while simplifying."""
