"""The top level of a Python file, and its type annotations. Nothing in the file is ever run."""

from __future__ import annotations

import ast
import math
from collections import Counter
from collections.abc import Iterator

from symfuse.algebra import DType
from symfuse.lift.frontend.python.values import Imported, Routine, Unusable, Value

_SCALARS = {"float": DType.F64, "float64": DType.F64, "float32": DType.F64, "bool": DType.BOOL}
_SCALARS |= {"int": DType.I64, "int64": DType.I64}
_LISTS = "list", "List", "Sequence", "MutableSequence", "Iterable"


def assigned_names(node: ast.AST, augmented: bool = True) -> set[str]:
    """The names that a piece of code binds, not counting those private to a comprehension."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.comprehension) or (isinstance(node, ast.AugAssign) and not augmented):
        return set()
    return set().union(*(assigned_names(child, augmented) for child in ast.iter_child_nodes(node)))


def _changed_by(node: ast.AST) -> str:
    """The name whose elements a node stores or deletes, or whose method it calls, if any."""
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        owner = node.value
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr != "copy":
        owner = node.func.value
    else:
        return ""
    while isinstance(owner, ast.Subscript):
        owner = owner.value
    return owner.id if isinstance(owner, ast.Name) else ""


def _may_be_list(value: ast.expr) -> bool:
    return any(
        isinstance(part, ast.List | ast.ListComp)
        or (isinstance(part, ast.Call) and not ast.unparse(part).startswith(("math.", "float(", "int(")))
        for part in ast.walk(value)
    )


class Module:
    def __init__(self, tree: ast.Module) -> None:
        self.functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self.constants: dict[str, ast.expr] = {}
        self._imported: dict[str, Value] = {}
        self._bindings: Counter[str] = Counter()
        for node in tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._imported |= self.imports(node)
            elif not isinstance(node, ast.FunctionDef | ast.ClassDef):
                self._bindings.update(assigned_names(node))
                self._bindings.update(
                    part.name for part in ast.walk(node) if isinstance(part, ast.FunctionDef)
                )
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
                self._define(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)
        for child in ast.walk(tree):
            if isinstance(child, ast.Global):
                self._bindings.update(child.names * 2)
            elif (name := _changed_by(child)) in self.constants:
                self._bindings[name] += 1
        for name in self._escaped(tree):
            self._bindings[name] += 1
        paths = (value.path for value in self._imported.values() if isinstance(value, Imported))
        self.imports_numpy = any(path.partition(".")[0] == "numpy" for path in paths)

    def _escaped(self, tree: ast.Module) -> Iterator[str]:
        """The global lists that get a second name on import, through which they may be changed."""
        for statement in tree.body:
            is_script = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
            if is_script or isinstance(statement, ast.FunctionDef | ast.ClassDef):
                continue
            for node in ast.walk(statement):
                calls_ours = isinstance(node, ast.Call) and getattr(node.func, "id", "") in self.functions
                passed = node.args if isinstance(node, ast.Call) and calls_ours else []
                for assigned in [node.value] if isinstance(node, ast.Assign) else passed:
                    if isinstance(assigned, ast.Name) and _may_be_list(
                        self.constants.get(assigned.id, assigned)
                    ):
                        yield assigned.id

    def _define(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self.constants[target.id] = value
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts):
                self._define(*pair)

    @staticmethod
    def imports(node: ast.Import | ast.ImportFrom) -> dict[str, Value]:
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        if prefix == "math." and node.names[0].name == "*":
            return {name: Imported(prefix + name) for name in dir(math) if not name.startswith("_")}
        return {alias.asname or alias.name: Imported(prefix + alias.name) for alias in node.names}

    def mentions(self) -> dict[str, set[str]]:
        return {
            name: {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            for name, node in self.functions.items()
        }

    def lookup(self, name: str) -> Value | ast.expr:
        """What a global name means. A constant comes as the expression that defines it."""
        if self._bindings[name] == 1 and name in self.constants and name not in self.functions:
            return self.constants[name]
        if self._bindings[name]:
            return Unusable(f"the global '{name}' is not a constant; pass it as a parameter")
        if name in self.functions:
            return Routine(self.functions[name], {})
        return self._imported.get(name, Imported(name))


def annotated(node: ast.expr | None, module: Module) -> tuple[int, DType | None, bool]:
    """The rank and the element type as far as an annotation gives them, and whether it says `list`."""
    if isinstance(node, ast.Name) and node.id in module.constants:
        return annotated(module.constants[node.id], module)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return annotated(ast.parse(node.value, mode="eval").body, module)
        except (SyntaxError, ValueError):
            return 0, None, False
    if isinstance(node, ast.BinOp) and ast.unparse(node.right) == "None":
        return annotated(node.left, module)
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("Optional"):
        return annotated(node.slice, module)
    head = node.value if isinstance(node, ast.Subscript) else node
    name = ast.unparse(head).rpartition(".")[2] if head else ""
    rank, dtype, _ = annotated(node.slice, module) if isinstance(node, ast.Subscript) else (0, None, False)
    if name in _SCALARS and isinstance(node, ast.Subscript):
        # As DaCe and Numba write an array: `float64[N, M]`.
        return len(node.slice.elts) if isinstance(node.slice, ast.Tuple) else 1, _SCALARS[name], False
    if name in _LISTS:
        return rank + 1, dtype, True
    return (1, dtype, False) if name in ("ndarray", "NDArray") else (0, _SCALARS.get(name), False)
