"""Pickles of plain data and NumPy arrays, loaded without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from nerfdets_ns.formats.reading import parsing
from nerfdets_ns.messages import DataError

# NumPy 1 and 2 keep these functions in different modules, but each can be asked how it would pickle an array.
_NUMPY_BUILDERS = {
    ("multiarray", "_reconstruct"): lambda *_: np.empty(0),  # The pickle fills it in afterwards.
    ("multiarray", "scalar"): np.float64().__reduce__()[0],
    ("numeric", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
}
_ADMITTED = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): "ndarray",  # A mere token: called directly, the class would lay objects over any bytes.
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # How protocol 2 spells bytes.
    ("collections", "OrderedDict"): dict,
    **{(module, "bytes"): lambda: b"" for module in ("builtins", "__builtin__")},
    **{(module, kind.__name__): kind for module in ("builtins", "__builtin__") for kind in (set, frozenset)},
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> Any:
        package, _, part = module.rpartition(".")
        if package in ("numpy.core", "numpy._core") and (part, name) in _NUMPY_BUILDERS:
            return _NUMPY_BUILDERS[part, name]
        if (module, name) in _ADMITTED:
            return _ADMITTED[module, name]
        raise DataError(f"it asks to run {module}.{name}, and only plain data and NumPy arrays are loaded")


def read_pickle(path: Path) -> Any:
    with parsing(path, "a whole pickle"), path.open("rb") as file:
        try:
            return _DataUnpickler(file).load()
        except DataError as refusal:
            raise DataError(f"{path}: {refusal}. Make the file again with the stock converter.") from None
