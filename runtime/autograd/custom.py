"""Functions whose gradient the user writes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from dy2st.runtime import ops
from dy2st.runtime.autograd import traced
from dy2st.runtime.autograd.engine import as_tensor, fit_gradient
from dy2st.runtime.autograd.mode import enable_grad, grad_enabled
from dy2st.runtime.autograd.session import current_session
from dy2st.runtime.autograd.tape import Node, results_of
from dy2st.runtime.autograd.writes import changed_error, changed_since
from dy2st.runtime.ops import NotTraceable, recorder
from dy2st.runtime.tensor import Tensor
from dy2st.runtime.tracing import current_scope, value_of, wrap

Rule = Callable[..., Any]


def _gradients(answer: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
    grads = list(answer) if isinstance(answer, list | tuple) else [answer]
    if len(grads) != len(inputs):
        raise ValueError(f"a custom gradient gave {len(grads)} gradients for {len(inputs)} Tensor arguments")
    return [
        Tensor(ops.zeros_like(x._contents())) if grad is None else fit_gradient(grad, x, "a custom gradient")
        for grad, x in zip(grads, inputs, strict=True)
    ]


class _Custom(Node):
    __slots__ = ("inputs", "outputs", "rule")

    def __init__(self, rule: Rule, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        super().__init__([x._current_node() for x in inputs])
        self.rule: Rule | None = rule
        self.inputs, self.outputs = inputs, [output._data for output in outputs]

    def pull_back(self, grad: Any, positions: list[int], create_graph: bool) -> Sequence[Any]:
        assert self.rule is not None
        for x in self.inputs:
            if changed_since(x._data, self.time):
                raise changed_error("a function with a custom gradient", x._data)
        given = [
            as_tensor(grad[k] if k in grad else ops.zeros_like(out)) for k, out in enumerate(self.outputs)
        ]
        grads = _gradients(self.rule(*given), self.inputs)
        return [grads[k] if create_graph else grads[k].numpy() for k in positions]

    def release(self) -> None:
        self.sources = self.rule = None
        self.inputs, self.outputs = (), []


def _run(rule: Rule, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    needs_gradient = any(x._current_node() for x in inputs)
    node = _Custom(rule, inputs, outputs) if needs_gradient else None
    return results_of(node, [output.numpy() for output in outputs])


def _record(rule: Rule, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    scope = current_scope()
    values = [value_of(x._contents()) for x in outputs]
    with scope.child().entered() as backward, enable_grad():
        given = [Tensor(wrap(backward.block.add_argument(value.type))) for value in values]
        grads = _gradients(current_session().call_for_later(rule, *given), inputs)
        backward.block.yields = [value_of(traced.operand_of(grad)) for grad in grads]
    if backward.outer_writes():
        raise NotTraceable("a custom gradient changes an array in place that it did not make")
    values += [value_of(traced.operand_of(x)) for x in inputs]
    results = scope.emit(ops.custom_gradient_op, values, blocks=[backward.block]).results
    return [Tensor(wrap(result, as_array=True)) for result in results]


def _apply(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    answer = function(*args, **kwargs)
    if not isinstance(answer, tuple) or len(answer) != 2 or not callable(answer[1]):
        raise TypeError("a function with a custom gradient must return its result and a function")
    result, rule = answer
    outputs = [Tensor(x) for x in (result if isinstance(result, tuple) else [result])]
    if grad_enabled.get():
        inputs = [x for x in args if isinstance(x, Tensor)]
        outputs = (_run if recorder.get() is None else _record)(rule, inputs, outputs)
    else:
        outputs = list(map(as_tensor, outputs))
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def custom_gradient(function: Callable[..., tuple[Any, Rule]]) -> Callable[..., Any]:
    """Decorate a function that returns its result and a rule for its gradient.

    The result is a Tensor or a tuple of them. The rule gets a gradient for each, and returns a gradient or
    None for each positional argument that is a Tensor. No other Tensor gets a gradient from the result.
    """

    @functools.wraps(function)
    def with_custom_gradient(*args: Any, **kwargs: Any) -> Any:
        return _apply(function, args, kwargs)

    return with_custom_gradient
