"""Keeps compiled graphs and modules in the cache of modules."""

import contextlib
import importlib
import io
import pickle
from types import ModuleType
from typing import Any

from symfuse.tune import modules


class _Pickler(pickle.Pickler):
    """A graph's code has Python modules among its globals."""

    def reducer_override(self, value: Any) -> Any:
        return (importlib.import_module, (value.__name__,)) if type(value) is ModuleType else NotImplemented


def put(key: str, value: Any) -> None:
    """What cannot be pickled is not kept."""
    with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError, RuntimeError):
        _Pickler(stream := io.BytesIO()).dump(value)
        modules.put(key, stream.getvalue())


def get(key: str) -> Any:
    """None also if it names what this environment lacks, such as another version's NumPy."""
    with contextlib.suppress(ImportError, AttributeError, ValueError, RuntimeError):
        return (stored := modules.get(key)) and pickle.loads(stored)
    return None
