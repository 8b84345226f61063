"""The record that defines a primitive, and the one entry point through which all are applied."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from dy2st.runtime.ir import ArrayType, ListType, Op, Shape, Type
from dy2st.runtime.records import dataclass

# An ndarray, a NumPy or Python scalar, a traced value or a Tensor. Ops treat them all alike.
Array = Any

PRIMITIVES: dict[str, Primitive] = {}


class Recorder(Protocol):
    def apply(self, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any: ...


# While this is set, primitives are recorded instead of run.
recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


class NotTraceable(Exception):
    """An operation needs something that a program being recorded cannot give."""


class NumberRangeError(ArithmeticError):
    """A Python number left what 64 bits can hold, where Python itself would have gone on."""


class Wrapper:
    """An operand that holds an array and takes over the primitives applied to it, as Tensor does."""

    __slots__ = ()

    def _apply(self, primitive: Primitive, operands: Sequence[Array], attrs: dict[str, Any]) -> Any:
        raise NotImplementedError


def _never(op: Op) -> bool:
    return False


def _nothing(op: Op) -> Iterable[type[BaseException]]:
    return ()


@dataclass(eq=False, repr=False)
class Primitive:
    """Operands are arrays, given by position; attributes are plain data, given by keyword."""

    name: str
    # (*arrays, **attrs) -> result: the meaning of the op. Changes no operand.
    kernel: Callable[..., Any]
    # (*values, **attrs) -> a type, or a list of types for an op with several results or none.
    # Raises for operands that the op does not take.
    infer: Callable[..., Type | list[Type]]
    # One rule per operand, or None where no gradient flows: (grad, out, *operands, **attrs) -> grad.
    # A single function instead gives a sequence with one gradient per operand.
    vjp: Sequence[Callable[..., Array] | None] | Callable[..., Sequence[Array | None]] | None = None
    # (*operands, **attrs) -> operands: makes implicit conversions explicit before recording.
    prepare: Callable[..., Sequence[Array]] | None = None
    # (emit, *lanes) -> lane: native code for one element.
    scalar: Callable[..., Any] | None = None
    # For an elementwise op or a reduction: the ONNX operator with the same meaning.
    onnx: str | None = None
    # Like `kernel`, but free to overwrite the first operand and return it.
    overwriting_kernel: Callable[..., Any] | None = None
    raises: Callable[[Op], Iterable[type[BaseException]]] = _nothing
    has_effect: Callable[[Op], bool] = _never
    # The kernel's result may share memory with its first operand.
    is_view: bool = False
    # A result with no axes is a 0-d array, where most ops give a NumPy scalar.
    keeps_0d: bool = False
    # Whether `infer` gives a list, and the kernel a sequence.
    multiple_results: bool = False
    # The nested blocks, which `infer` receives as `blocks=`.
    block_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.name in PRIMITIVES:
            raise ValueError(f"a primitive named {self.name!r} exists already")
        PRIMITIVES[self.name] = self

    def __call__(self, *operands: Array, **attrs: Any) -> Any:
        for operand in operands:
            if isinstance(operand, Wrapper):
                return operand._apply(self, operands, attrs)
        active = recorder.get()
        if active is None:
            return self.kernel(*operands, **attrs)
        return active.apply(self, operands, attrs)

    def result_types(self, op: Op) -> list[Type]:
        attrs = {**op.attrs, "blocks": op.blocks} if self.block_names else op.attrs
        types = self.infer(*op.operands, **attrs)
        return [types] if isinstance(types, ArrayType | ListType) else types

    def __repr__(self) -> str:
        return f"<Primitive {self.name}>"

    def __reduce__(self) -> tuple[Callable[[str], Primitive], tuple[str]]:
        return primitive_named, (self.name,)


def primitive_named(name: str) -> Primitive:
    return PRIMITIVES[name]


def static_shape(x: Array) -> Shape:
    """The shape with None for unknown sizes. Unlike `x.shape`, it records nothing."""
    known: Shape | None = getattr(x, "static_shape", None)
    return known if known is not None else getattr(x, "shape", ())


def require(condition: bool, message: str) -> None:
    """For type rules: reject operands that no caller of the public functions can produce."""
    if not condition:
        raise TypeError(message)
