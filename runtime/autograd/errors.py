"""What can go wrong in a backward pass, in the same words for eager code and for programs."""


class GradientError(RuntimeError):
    """A gradient cannot be computed, or would be wrong."""


NO_GRADIENT = (
    "backward() was called on a Tensor that needs no gradient. "
    "Set `stop_gradient = False` on an input, and compute the result outside `no_grad`."
)
STOPPED_INPUT = (
    "an input of grad() has `stop_gradient=True`. Set it to False before computing the outputs from it."
)
STOPPED_HOOK = "a hook cannot be registered on a Tensor with `stop_gradient=True`: it gets no gradient"
RELEASED = (
    "a backward pass has been through this graph already, and released it. Pass `retain_graph=True` "
    "to the first one, or `detach()` the values that are kept from one step to the next."
)
LEAF_WRITE = (
    "a leaf Tensor that needs a gradient, or a view of one, cannot be changed in place. "
    "Make the change under `no_grad()`, or change a copy."
)
NOT_A_LEAF = "only a leaf with `stop_gradient=False` can have a post-accumulate hook"
BYPASSED = (
    "a hook or grad() needs the whole gradient of a Tensor that has come through a branch, loop or list, "
    "and is also used under another name"
)
PARTIAL = (
    "this result of a static function came through a branch, loop or list, and other results depend on it, "
    "so its whole gradient is never formed. Register the hook, or call grad(), inside the function, "
    "where the Tensor is made."
)
_NO_SECOND_ORDER = "the gradient of this static function cannot be differentiated again"
_GRAD_INSIDE = "Call grad(..., create_graph=True) inside the function, or leave the function unconverted."
SECOND_ORDER_HOOK = f"{_NO_SECOND_ORDER}: it registers a hook. {_GRAD_INSIDE}"
SECOND_ORDER_RULE = (
    f"{_NO_SECOND_ORDER}: it has a custom gradient that is not linear in the gradient it gets. {_GRAD_INSIDE}"
)
SECOND_ORDER_RESULT = (
    f"{_NO_SECOND_ORDER} while one of its results has a hook or is an input of grad(). {_GRAD_INSIDE}"
)
SECOND_ORDER_ARRAY = (
    f"{_NO_SECOND_ORDER}: it reads part of a large ndarray, which may have been changed since. "
    "Give it that array as a Tensor."
)
