"""Lift sequential C, C++, Python and MLIR loops to proved tensor programs. The entry point is `api.lift`."""

SUFFIXES = {
    ".c": "C",
    ".py": "Python",
    ".mlir": "MLIR",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".h", ".hpp"), "C++"),
}
"""The language of each kind of file, by its suffix in lower case."""
