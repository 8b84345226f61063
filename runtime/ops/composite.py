"""Functions of ops that eager code runs on bare arrays, and differentiates in one step."""

from collections.abc import Callable
from typing import Any, NoReturn

from dy2st.runtime.ops.primitive import Array, Primitive, Wrapper, recorder


def _never_recorded(*operands: Array, **attrs: Any) -> NoReturn:
    raise TypeError("a composite is recorded as the ops that it is made of")


class OneStep(Primitive):
    """A program holds only the ops of the body, so back ends and exporters never meet one.

    `vjp` must agree with the gradient of the body, and `kernel`, a quicker way for ndarrays, with its result.
    """

    def __init__(
        self,
        body: Callable[..., Array],
        vjp: Any,
        multiple_results: bool = False,
        kernel: Callable[..., Array] | None = None,
    ) -> None:
        name, self.body = body.__name__.lstrip("_"), body
        super().__init__(name, kernel or body, _never_recorded, vjp=vjp, multiple_results=multiple_results)

    def __post_init__(self) -> None:
        """Unlike a primitive, it is not registered by name."""

    def __call__(self, *operands: Array, **attrs: Any) -> Any:
        if recorder.get() is None:
            for operand in operands:
                if isinstance(operand, Wrapper):
                    return operand._apply(self, operands, attrs)
        return self.body(*operands, **attrs)
