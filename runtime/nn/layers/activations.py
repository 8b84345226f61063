"""Each activation of `functional` as a layer."""

from typing import Any

from dy2st.runtime.nn.functional import activations
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.ops import Array


class ReLU(Layer):
    def forward(self, x: Array) -> Any:
        return activations.relu(x)


class ReLU6(Layer):
    def forward(self, x: Array) -> Any:
        return activations.relu6(x)


class LeakyReLU(Layer):
    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Array) -> Any:
        return activations.leaky_relu(x, self.negative_slope)


class ELU(Layer):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def forward(self, x: Array) -> Any:
        return activations.elu(x, self.alpha)


class GELU(Layer):
    def __init__(self, approximate: bool | str = False) -> None:
        self.approximate = approximate

    def forward(self, x: Array) -> Any:
        return activations.gelu(x, self.approximate)


class Sigmoid(Layer):
    def forward(self, x: Array) -> Any:
        return activations.sigmoid(x)


class LogSigmoid(Layer):
    def forward(self, x: Array) -> Any:
        return activations.log_sigmoid(x)


class Tanh(Layer):
    def forward(self, x: Array) -> Any:
        return activations.tanh(x)


class SiLU(Layer):
    def forward(self, x: Array) -> Any:
        return activations.silu(x)


class Mish(Layer):
    def forward(self, x: Array) -> Any:
        return activations.mish(x)


class Softplus(Layer):
    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta

    def forward(self, x: Array) -> Any:
        return activations.softplus(x, self.beta)


class Hardtanh(Layer):
    def __init__(self, min: float = -1.0, max: float = 1.0) -> None:
        self.min = min
        self.max = max

    def forward(self, x: Array) -> Any:
        return activations.hardtanh(x, self.min, self.max)


class Hardsigmoid(Layer):
    def forward(self, x: Array) -> Any:
        return activations.hardsigmoid(x)


class Hardswish(Layer):
    def forward(self, x: Array) -> Any:
        return activations.hardswish(x)


class Softmax(Layer):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, x: Array) -> Any:
        return activations.softmax(x, self.axis)


class LogSoftmax(Layer):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, x: Array) -> Any:
        return activations.log_softmax(x, self.axis)


Silu = Swish = SiLU
