"""Takes arrays and shapes out of pickles. A pickle can name any function to call, and none is called."""

import base64
import io
import pickle
import pickletools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import Misfit
from .columns import Budget

# An array takes about 40.
MOST_OPCODES = 20_000
BROKEN = (
    pickle.UnpicklingError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    EOFError,
    OSError,
)


def plain_dtype(code: object) -> Any:
    if not isinstance(code, str) or not re.fullmatch(r"[<>|=]?(b1|[iu][1248]|f[248])", code):
        raise Misfit("a packed cell holds something other than numbers")
    return np.dtype(code)


class Recipe:
    """Stands in for one of NumPy's functions, whose arguments and state it only notes."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class Dtype(Recipe):
    def made(self) -> Any:
        return plain_dtype(self.arguments[0]).newbyteorder(self.state[1])


class Reconstructed(Recipe):
    def made(self) -> Any:
        _, shape, dtype, fortran, data = self.state
        kind = Dtype.made(dtype)
        return np.frombuffer(data, kind).reshape(shape, order="F" if fortran else "C")


class Buffered(Recipe):
    """Protocol 5 keeps the order that a transposed array has in memory."""

    def made(self) -> Any:
        data, dtype, shape, order, *axes = self.arguments
        flat = np.frombuffer(data, Dtype.made(dtype))
        return flat.reshape(shape).transpose(*axes) if order == "K" else flat.reshape(shape, order=order)


STAND_INS = {
    ("numpy", "dtype"): Dtype,
    ("numpy", "ndarray"): Recipe,
    ("numpy.core.multiarray", "_reconstruct"): Reconstructed,
    ("numpy.core.numeric", "_frombuffer"): Buffered,
    ("collections", "OrderedDict"): dict,
}


class ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not (stand_in := STAND_INS.get((module.replace("numpy._core", "numpy.core"), name))):
            raise Misfit(f"a pickle in it holds {module}.{name}, and only NumPy arrays are unpacked")
        # A new function each time, since a pickle can set the attributes of what it is given.
        return (lambda: {}) if stand_in is dict else (lambda *arguments: stand_in(*arguments))


def loaded(data: bytes) -> Any:
    # The unpickler allocates whatever lengths and memo indices claim, so they are checked first.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if count > MOST_OPCODES or (opcode.name.endswith("PUT") and (argument or 0) > MOST_OPCODES):
            raise Misfit("a pickle in it holds too many objects, and only NumPy arrays are unpacked")
    return ArraysOnly(io.BytesIO(data)).load()


def arrays_in(value: Any, visits: Iterator[int]) -> Any:
    """`visits` runs out if the pickle refers to the same parts over and over."""
    if next(visits, None) is None:
        raise Misfit("a pickle in it holds too many objects, and only NumPy arrays are unpacked")
    if isinstance(value, Reconstructed | Buffered):
        return value.made()
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value and all(isinstance(key, str | int) for key in value):
        return {str(key): arrays_in(part, visits) for key, part in value.items()}
    raise Misfit(f"a pickle in it holds a {type(value).__name__}, and only NumPy arrays are unpacked")


def is_compressed(cell: object) -> bool:
    """Every LZ4 frame starts with these characters in base64."""
    return isinstance(cell, str | bytes) and cell[:5] in ("BCJNG", b"BCJNG")


def unpacked(cell: str | bytes, name: str, budget: Budget) -> Any:
    """RLlib compresses a cell as base64 of LZ4 of a pickle: of an array, or of a nested space's arrays."""
    import pyarrow

    try:
        stream = pyarrow.input_stream(pyarrow.py_buffer(base64.b64decode(cell)), compression="lz4")
        data = io.BytesIO()
        while piece := stream.read(1 << 16):
            budget.require(data.tell() + len(piece))
            data.write(piece)
        return arrays_in(loaded(data.getvalue()), iter(range(MOST_OPCODES)))
    except Misfit as error:
        raise Misfit(f'{error} (the column "{name}")') from None
    except BROKEN as error:
        raise Misfit(f'the column "{name}" has a damaged compressed cell: {error!s:.200}') from None


def unpickled_shape(data: bytes) -> Any:
    """Whatever is there; the caller checks that it is a shape."""
    try:
        return loaded(data)
    except Misfit:
        raise
    except BROKEN:
        return None
