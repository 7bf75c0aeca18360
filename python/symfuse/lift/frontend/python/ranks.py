"""Guess a parameter's dimensions from its name, where its uses do not tell. The call checks each guess."""

import re

_CONVENTIONS = {
    0: r"(?i:alpha|beta|gamma|delta|eps|epsilon|omega|lambda_?|lr|rate|scale|factor|gain|d[txyz]|[ijklmn])",
    1: r"[b-hp-vxyz]_?\d*|\w*bias\w*|\w+\d_?b|vec\w*",
    2: r"[A-Zaw]_?\d*|weights?|mat\w*",
}
# Beside an array, the other short names are more often numbers.
_SURE = r"[A-FU-Z]_?\d*|[u-z]_?\d*|b_?\d+|\w*bias\w*|\w+\d_?b"


def conventional(name: str) -> int | None:
    """As in linear algebra: capitals are matrices, small letters vectors, and Greek letters numbers."""
    return next((rank for rank, pattern in _CONVENTIONS.items() if re.fullmatch(pattern, name)), None)


def beside_array(name: str) -> int:
    """For an operand of arithmetic on whole arrays."""
    return conventional(name) or 0 if re.fullmatch(_SURE, name) else 0
