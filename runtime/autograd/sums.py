"""The gradients that a reverse sweep has gathered so far."""

from __future__ import annotations

from collections.abc import Sequence

from dy2st.runtime import ops
from dy2st.runtime.autograd import cotangents
from dy2st.runtime.autograd.building import either, emit
from dy2st.runtime.autograd.cotangents import Cotangent
from dy2st.runtime.ir import Value
from dy2st.runtime.ops import Path, Step
from dy2st.runtime.records import dataclass, field


@dataclass
class Sums:
    active: set[Value]
    aliases: dict[Value, Value]
    # Values whose own gradient is asked for, so that none may go past them.
    watched: set[Value]
    grads: dict[Value, Cotangent] = field(default_factory=dict)

    def with_grads(self, grads: dict[Value, Cotangent]) -> Sums:
        return Sums(self.active, self.aliases, self.watched, grads)

    def receiver(self, value: Value) -> Value:
        """Skip what passes a gradient on unchanged, so that there is one sum for each array."""
        while value not in self.watched:
            if value in self.aliases:
                value = self.aliases[value]
            elif value.op is not None and value.op.primitive is ops.reroute:
                value = value.op.operands[1]
            else:
                break
        return value

    def add(self, value: Value, grad: Cotangent) -> None:
        value = self.receiver(value)
        if value in self.active:
            grad = cotangents.fitted(grad, value)
            known = self.grads.get(value)
            self.grads[value] = grad if known is None else cotangents.add(known, grad)

    def add_part(self, value: Value, path: Path, operands: Sequence[Value], grad: Cotangent) -> None:
        """Add to part of a gradient, in place. Reading `x[t]` in a loop then costs no more going back."""
        value = self.receiver(value)
        while value not in self.watched and value.op is not None and _can_lead(value.op.name, path):
            view = value.op
            path = (Step.of(view.primitive, len(view.operands) - 1, **view.attrs), *path)
            operands = [*view.operands[1:], *operands]
            value = self.receiver(view.operands[0])
        known = self.grads.get(value)
        mode = "set" if known is None and path[-1].name != "gather" else "add"
        known = known or cotangents.absent(value)
        total = emit(ops.update, known.value, grad.value, *operands, path=path, mode=mode)
        self.grads[value] = Cotangent(total, either(known.present, grad.present))


def _can_lead(name: str, path: Path) -> bool:
    """A reshape in a path is a view only while all before it keeps C order."""
    return name == "reshape" or (name in ops.PATH_VIEWS and all(step.name != "reshape" for step in path))
