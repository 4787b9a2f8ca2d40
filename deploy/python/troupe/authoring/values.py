"""Values of the graph, and the numbers of options. Troupe does all their arithmetic."""

from typing import Any, NoReturn, TypeAlias

import numpy as np

from .dialog import GraphError, Handle, call

MOST_FACTORS = 64


class Value(Handle):
    """Some floats for each row of a batch. Arithmetic goes element by element."""

    __slots__ = ()
    # So that NumPy's numbers leave their arithmetic with a value to the value.
    __array_priority__ = 1000
    __hash__ = Handle.__hash__

    def shape(self) -> tuple[int, ...]:
        """Of one row."""
        sides: list[int] = call("Value.shape", self)
        return tuple(sides)

    def width(self) -> int:
        return int(np.prod(self.shape()))

    def _with(self, other: Any) -> Any:
        is_row = isinstance(other, list | tuple | np.ndarray) and np.ndim(other) > 0
        return call("Value.constant", self, other) if is_row else other

    def __add__(self, other: "Operand") -> "Value":
        return call("+", self, self._with(other))

    def __radd__(self, other: "Operand") -> "Value":
        return call("+", self._with(other), self)

    def __sub__(self, other: "Operand") -> "Value":
        return call("-", self, self._with(other))

    def __rsub__(self, other: "Operand") -> "Value":
        return call("-", self._with(other), self)

    def __mul__(self, other: "Operand") -> "Value":
        return call("*", self, self._with(other))

    def __rmul__(self, other: "Operand") -> "Value":
        return call("*", self._with(other), self)

    def __truediv__(self, other: "Operand") -> "Value":
        return call("/", self, self._with(other))

    def __rtruediv__(self, other: "Operand") -> "Value":
        return call("/", self._with(other), self)

    def __neg__(self) -> "Value":
        return -1 * self

    def __abs__(self) -> "Value":
        return call("abs", self)

    def __matmul__(self, other: "Value") -> "Value":
        return call("matmul", self, other)

    def __pow__(self, power: "Scalar") -> "Value":
        power = float(power) if isinstance(power, Number | np.number) else power
        if isinstance(power, int | float) and power == 0.5:
            return call("sqrt", self)
        if not isinstance(power, int | float) or power not in range(1, MOST_FACTORS):
            raise GraphError("a power must be 0.5, or whole and above 0; write exp(p * log(x)) for any other")
        product = self
        for _ in range(int(power) - 1):
            product = product * self
        return product

    def __lt__(self, other: "Operand") -> "Value":
        return call("<", self, self._with(other))

    def __gt__(self, other: "Operand") -> "Value":
        return call("<", self._with(other), self)

    def __le__(self, other: "Operand") -> "Value":
        return 1 - (self > other)

    def __ge__(self, other: "Operand") -> "Value":
        return 1 - (self < other)

    def __eq__(self, other: Any) -> "Value":  # type: ignore[override]
        return call("equal", self, self._with(other))

    def __ne__(self, other: Any) -> "Value":  # type: ignore[override]
        return 1 - self.__eq__(other)

    def __getitem__(self, index: Any) -> "Value":
        """Of the last axis. One index leaves a width of 1."""
        if isinstance(index, tuple):
            raise GraphError("a value is one row, with no axis for the batch; write x[i] in place of x[:, i]")
        picked = range(self.shape()[-1])[index]
        picked = range(picked, picked + 1) if isinstance(picked, int) else picked
        if picked.step != 1:
            raise GraphError("a slice of a value can have no step")
        return call("slice", self, picked.start, len(picked), -1)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a value has no numbers while it is recorded, so Python cannot branch on it; "
            "use where(condition, a, b), and the min, max and clamp of troupe.graph"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a value has no numbers while it is recorded; use the functions of troupe.graph on it, and "
            "g.report to see it"
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.__float__()


class Number(Handle):
    """An option's number, or what was worked out from such. Troupe puts in the value that it has in each run.

    Where Python needs the number itself, as in an `if`, a `range` or `math.log`, the record holds only
    while the answer stays the same.
    """

    __slots__ = ()
    __array_priority__ = 100

    def _plain(self) -> Any:
        return call("Number.get", self)

    def __hash__(self) -> int:
        return hash(self._plain())

    def __str__(self) -> str:
        return str(self._plain())

    def __format__(self, form: str) -> str:
        return format(self._plain(), form)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._plain(), digits)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def _before(self, operation: str, other: Any) -> Any:
        return self._combined(operation, other, self, other)

    def _after(self, operation: str, other: Any) -> Any:
        return self._combined(operation, other, other, self)

    def _combined(self, operation: str, other: Any, *operands: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim > 0:
            first, second = (float(own) if own is self else own for own in operands)
            return ON_ARRAYS[operation](first, second)
        is_number = isinstance(other, Number | int | float | np.number | np.ndarray)
        return call(operation, *operands) if is_number else NotImplemented

    def __add__(self, other: Any) -> Any:
        return self._before("+", other)

    def __radd__(self, other: Any) -> Any:
        return self._after("+", other)

    def __sub__(self, other: Any) -> Any:
        return self._before("-", other)

    def __rsub__(self, other: Any) -> Any:
        return self._after("-", other)

    def __mul__(self, other: Any) -> Any:
        return self._before("*", other)

    def __rmul__(self, other: Any) -> Any:
        return self._after("*", other)

    def __truediv__(self, other: Any) -> Any:
        return self._before("/", other)

    def __rtruediv__(self, other: Any) -> Any:
        return self._after("/", other)

    def __floordiv__(self, other: Any) -> Any:
        return self._before("//", other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._after("//", other)

    def __pow__(self, other: Any) -> Any:
        return self._before("**", other)

    def __rpow__(self, other: Any) -> Any:
        return self._after("**", other)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> "Number":
        return call("abs", self)

    def __lt__(self, other: Any) -> Any:
        return self._before("<", other)

    def __gt__(self, other: Any) -> Any:
        return self._after("<", other)

    def __le__(self, other: Any) -> Any:
        return 1 - (self > other)

    def __ge__(self, other: Any) -> Any:
        return 1 - (self < other)

    def __eq__(self, other: Any) -> Any:
        return self._before("equal", other)

    def __ne__(self, other: Any) -> Any:
        return 1 - (self == other)

    def __bool__(self) -> bool:
        return call("Number.is_true", self)

    def __float__(self) -> float:
        return float(self._plain())

    def __int__(self) -> int:
        return int(float(self))

    def __index__(self) -> int:
        number = self._plain()
        if not isinstance(number, int):
            raise TypeError(f"{number} is no whole number")
        return number

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._plain(), dtype)


class Schedule(Handle):
    """An option that follows the env steps, outside `act` and `loss`. Within them it is a `Value`."""

    __slots__ = ()


ON_ARRAYS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "**": np.power,
    "<": np.less,
    "equal": np.equal,
}
Scalar: TypeAlias = float | Number
Count: TypeAlias = int | Number
Operand: TypeAlias = Value | Scalar
