"""What every back end gives back."""

from collections.abc import Callable, Sequence
from typing import Any

from dy2st.runtime.ir import Op, Program
from dy2st.runtime.records import dataclass


class BackendUnavailable(RuntimeError):
    """A back end cannot run on this machine."""


@dataclass(eq=False, repr=False)
class Executable:
    """A compiled program.

    `run` takes one input for each of `program.inputs`, and returns a tuple of outputs. It returns
    NotImplemented, before any effect, unless all of these hold:

    - an input with axes is exactly an ndarray of its type, C-contiguous and aligned;
    - an input with no axes is a NumPy scalar or 0-d array of its dtype, or the matching Python number;
    - an input that the program writes is a writeable ndarray that overlaps no other input.

    Outputs are NumPy scalars, new C-contiguous arrays that share memory with nothing, or lists of those.
    An error that an op raises gets the attribute `dy2st_position`. `run` is thread safe and re-entrant.
    """

    run: Callable[..., Any]
    # The program as it was compiled.
    program: Program
    # The ops that are left to their NumPy kernels.
    numpy_ops: Sequence[Op]
    # The generated code: Python or LLVM text.
    source: str


class RecalledExecutable(Executable):
    """Has only its `run`, from the disk cache. The other fields are worked out if somebody reads them."""

    def __init__(self, run: Callable[..., Any], describe: Callable[[], Executable]) -> None:
        self.run, self._describe = run, describe

    def __getattr__(self, name: str) -> Any:
        if name not in Executable.__annotations__:
            raise AttributeError(f"'Executable' object has no attribute {name!r}")
        vars(self).update(vars(self._describe()))
        return vars(self)[name]
