"""What a lifted function calls to take its arguments. `helpers` copies these definitions into its file.

`xp` is the framework's module. A framework replaces the first six functions where NumPy's will not do.
Nothing here may use symfuse, and comments are not copied.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

xp: Any = np


def is_native(given: Any) -> bool:
    return isinstance(given, (np.ndarray, np.generic))


def convert(array: Any, dtype: str) -> Any:
    return np.asarray(array, dtype)


def copy_of(array: Any) -> Any:
    return array.copy()


def memory(given: Any) -> Any:
    """A NumPy array at the same addresses, if there is one."""
    return buffer(given)


def fail_if(failed: Any, error: Exception) -> None:
    if failed.any():
        raise error


def is_finite(array: Any) -> bool:
    return bool(xp.isfinite(array).all())


def buffer(given: Any) -> Any:
    try:
        return np.asarray(memoryview(given))
    except (TypeError, ValueError):
        return np.asarray(given) if hasattr(given, "__array__") else None


def type_name(array: Any) -> str:
    return getattr(array.dtype, "name", None) or str(array.dtype).rpartition(".")[2]


def as_array(name: str, given: Any, dtype: str) -> Any:
    """An array of the given numbers, none of them changed."""
    if is_native(given):
        return given
    try:
        array = np.asarray(memoryview(given) if isinstance(given, bytes) else given)
    except ValueError:
        raise ValueError(f"the rows of '{name}' differ in length") from None
    # NumPy makes floats of a list whose integers do not share a type.
    is_rounded = isinstance(given, (list, tuple)) and array.dtype.kind == "f" and "int" in dtype
    return np.array(given, object) if is_rounded else array


def as_type(name: str, array: Any, dtype: str, exact: bool) -> Any:
    """The same numbers in another type. Only a float may be rounded, and an integer unless it is `exact`."""
    held, changed = type_name(array), ValueError(f"'{name}' has a value that {dtype} cannot hold")
    cast: Callable[[Any, str], Any] = convert if is_native(array) else np.ndarray.astype
    if held == "object" and all(
        isinstance(element, (int, float, np.integer, np.floating)) for element in array.flat
    ):
        try:
            result = array.astype(dtype)
        except (OverflowError, ValueError):
            raise changed from None
        if exact or "int" in dtype:
            fail_if(np.asarray((result.astype(object) != array) & (result == result)), changed)
        return convert(result, dtype)
    if not held.startswith(("bool", "int", "uint", "float", "bfloat")):
        raise TypeError(f"'{name}' must hold real numbers, not {held}")
    if "float" in dtype:
        is_kept = not exact or "int64" not in held
    else:
        is_kept = (dtype == "bool" and not exact) or ("float" not in held and np.can_cast(held, dtype))
    if not is_kept:
        result = cast(array, dtype)
        fail_if((cast(result, held) != array) | (cast(result, "float64") != cast(array, "float64")), changed)
    return convert(array, dtype)


def leaves(given: Any) -> list[Any]:
    """The innermost lists or arrays of an argument."""
    is_nested = isinstance(given, (list, tuple)) and len(given) > 0 and np.ndim(given[0]) > 0
    return [leaf for row in given for leaf in leaves(row)] if is_nested else [given]


def share_memory(first: list[Any], second: list[Any] | None = None) -> bool:
    """Whether one of the first leaves overlaps one of the second, or with none another of the first."""
    spans = []
    for side, group in enumerate((first, second or [])):
        for leaf in group:
            view = memory(leaf)
            start, stop = (id(leaf), id(leaf) + 1) if view is None else np.lib.array_utils.byte_bounds(view)
            spans.append((start, stop, side, view))
    reaching: list[Any] = []
    for span in sorted(spans, key=lambda span: span[0]):
        reaching = [earlier for earlier in reaching if earlier[1] > span[0]]
        for _, _, side, view in reaching:
            is_rival = second is None or side != span[2]
            if is_rival and (view is None or span[3] is None or np.shares_memory(view, span[3])):
                return True
        reaching.append(span)
    return False


def shift_between(first: Any, second: Any) -> int | None:
    """How many elements the first lies ahead of the second, if they are laid out alike."""
    a, b = memory(first), memory(second)
    if first is second or a is None or b is None or a.dtype != b.dtype:
        return 0 if first is second else None
    gap = a.ctypes.data - b.ctypes.data
    if gap == 0 and (a.shape, a.strides) == (b.shape, b.strides):
        return 0
    steps = {view.strides[0] if view.ndim == 1 else view.itemsize for view in (a, b)}
    step = steps.pop()
    return gap // step if step and not steps and gap % step == 0 else None


def write_back(given: Any, values: Any, before: Any) -> None:
    """Put nested values into lists. An element that is as it was `before` stays the object that it is."""
    if not isinstance(given, (list, tuple)):
        if is_native(given):
            given[...] = convert(np.array(values), type_name(given))
        else:
            memory(given)[...] = values
    elif values and isinstance(values[0], list):
        for row, new, old in zip(given, values, before):
            write_back(row, new, old)
    elif isinstance(given, list):
        triples = zip(given, values, before)
        given[:] = [
            kept if new == old and (new or str(new) == str(old)) else new for kept, new, old in triples
        ]


class Arguments:
    """The arguments of one call. Whatever is wrong with them is raised before anything is written.

    In a Python source, numbers are `exact`: no integer is rounded to a float or made a truth value.
    """

    def __init__(self, exact: bool = False) -> None:
        self.exact = exact
        self.given: dict[str, Any] = {}
        self.found: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}
        self.types: dict[str, str] = {}
        self.pointers: set[str] = set()
        self.used: dict[str, tuple[int, int]] = {}
        self.disjoint: dict[str, tuple[int, int]] = {}

    def number(self, name: str, given: Any, dtype: str) -> Any:
        """A copy, since the number may be a view of an array that is written."""
        return copy_of(self.array(name, given, dtype, 0))

    def integer(self, name: str, given: Any, dtype: str) -> int:
        self.given[name] = self.found[name] = given
        self.types[name] = type_name(given) if hasattr(given, "dtype") else "int64"
        try:
            value = int(given)
        except (TypeError, ValueError, OverflowError):
            raise TypeError(f"'{name}' must be an integer, not {given!r}") from None
        if value != given or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            raise ValueError(f"'{name}' is {given!r}, which {dtype} cannot hold")
        return value

    def array(self, name: str, given: Any, dtype: str, rank: int = 1, optional: bool = False) -> Any:
        self.given[name] = self.arrays[name] = given
        if given is None and optional:
            return None
        if given is None and name not in self.pointers:
            raise TypeError(f"'{name}' must not be None")
        found = self.found[name] = as_array(name, np.zeros(0, dtype) if given is None else given, dtype)
        self.types[name] = type_name(found)
        array, shape = as_type(name, found, dtype, self.exact), tuple(found.shape)
        if name in self.pointers and len(shape) != 1:
            view = memory(given)
            if view is not None and not view.flags.c_contiguous:
                raise ValueError(f"'{name}' is a pointer, so its {len(shape)} dimensions must be contiguous")
            array = xp.reshape(array, (-1,))
        elif len(shape) < rank and 0 in shape:
            array = xp.reshape(array, shape + (0,) * (rank - len(shape)))
        elif len(shape) != rank:
            raise ValueError(f"'{name}' must have {rank} dimensions, not {len(shape)}")
        self.arrays[name] = array
        return array

    def pointer(self, name: str, given: Any, dtype: str, optional: bool = False) -> Any:
        """The elements in the order that they have in memory."""
        self.pointers.add(name)
        return self.array(name, given, dtype, 1, optional)

    def writes(self, name: str) -> None:
        if self.given[name] is None:
            return
        parts, dtype = leaves(self.given[name]), type_name(self.arrays[name])
        for part in (part for part in parts if not isinstance(part, list)):
            view = memory(part)
            if not (is_native(part) if view is None else view.flags.writeable or not view.size):
                raise TypeError(f"'{name}' is written, but this {type(part).__name__} is read-only")
            held = part if is_native(part) else view
            if type_name(held) != dtype and 0 not in held.shape:
                raise TypeError(f"'{name}' is written in place, so it must be {dtype}, not {type_name(held)}")
            if view is not None and view.size and not view.flags.c_contiguous:
                reach = view.itemsize
                for stride, length in sorted(zip(map(abs, view.strides), view.shape)):
                    if length > 1 and stride < reach:
                        raise ValueError(f"'{name}' is written, but its elements overlap each other")
                    reach += stride * (length - 1)
        if len(parts) > 1 and share_memory(parts):
            raise ValueError(f"'{name}' is written, but its rows overlap each other")
        if isinstance(self.given[name], (list, tuple)):
            self.found[name] = xp.reshape(copy_of(self.arrays[name]), tuple(self.found[name].shape))

    def copy(self, name: str) -> Any:
        return None if self.arrays[name] is None else copy_of(self.arrays[name])

    def reach(self, name: str, start: int, stop: int, axis: int = 0) -> None:
        """The function uses the elements from `start` to before `stop`."""
        length = self.arrays[name].shape[axis]
        if start < 0:
            raise IndexError(f"the function uses element {start} of '{name}', before its start")
        if stop > length:
            where = f" along axis {axis}" * (len(self.arrays[name].shape) > 1)
            raise IndexError(f"'{name}' is too short{where}: it has {length} elements, and {stop} are used")
        low, high = self.used.get(name, (start, stop))
        self.used[name] = min(low, start), max(high, stop)

    def apart(self, name: str, written: str, safe: tuple[str, ...] = (), reached: bool = False) -> Any:
        """The array, or a copy if it overlaps a written one in a way that is `safe`.

        If `reached`, both are used only as far as `reach` was told.
        """
        ours, theirs = self.given[name], self.given[written]
        if ours is None or theirs is None or not share_memory(leaves(ours), leaves(theirs)):
            return self.arrays[name]
        shift = shift_between(ours, theirs)
        if shift and len(self.arrays[name].shape) > 1:
            shift = None
        if reached and shift is not None:
            (start, stop), (low, high) = (self.used.get(array, (0, 0)) for array in (name, written))
            if max(start + shift, low) >= min(stop + shift, high):
                self.disjoint.update({name: (start, stop), written: (low, high)})
                return self.arrays[name]
        kind = "any" if shift is None else "ahead" if shift > 0 else "behind" if shift else "same"
        if kind not in safe and "any" not in safe:
            raise ValueError(f"'{name}' overlaps '{written}', so the order of the loop matters; pass a copy")
        self.arrays[name] = copy_of(self.arrays[name])
        return self.arrays[name]

    def store(self, name: str, array: Any, resized: bool = False) -> None:
        """Hand the new elements to an argument that is not the array itself."""
        given, found = self.given[name], self.found.get(name)
        if given is None or found is None or array is given:
            return
        if resized and isinstance(given, list):
            given[:] = array.tolist()
        elif not resized or tuple(array.shape) == tuple(found.shape):
            array = xp.reshape(array, tuple(found.shape))
            if isinstance(given, (list, tuple)):
                write_back(given, array.tolist(), found.tolist())
            elif is_native(given):
                given[...] = array
            else:
                # Only the part in use: the rest may belong to another argument.
                target, used = memory(given), slice(*self.disjoint.get(name, (None,)))
                target.flat[used] = np.asarray(array).reshape(-1)[used]

    def reject(self, name: str, *kinds: str) -> None:
        """The source treats these kinds of argument otherwise than was guessed from its text."""
        if self.given[name] is None:
            return
        is_array = not isinstance(self.given[name], (list, tuple, range))
        is_whole = "float" not in type_name(self.found[name])
        found = {"an array": is_array, "integers": is_whole, "an array of integers": is_array and is_whole}
        found["a list"] = not is_array
        for kind in filter(found.get, kinds):
            raise TypeError(f"'{name}' was not lifted for {kind}; annotate it, and lift the function again")

    def largest(self, name: str) -> int:
        """The greatest size of an argument's integers, or one beyond all if that cannot be told at once."""
        array = self.arrays[name]
        try:
            return 0 if array is None or 0 in array.shape else max(int(array.max()), -int(array.min()))
        except (AttributeError, TypeError, RuntimeError):
            return 2**63

    def limit(self, names: tuple[str, ...], limit: int, subtracts: bool) -> int:
        """Below what the source's arithmetic on these arguments is ours; 0 if it has no integers."""
        for name in names:
            given, held = self.given.get(name), self.types.get(name, "int64")
            if "float" in held:
                return 0
            if hasattr(given, "dtype") and held != "object":
                wraps = held == "bool" or (subtracts and held.startswith("u"))
                limit = min(limit, 2 - subtracts if wraps else np.iinfo(held).max + 1)
        return limit
