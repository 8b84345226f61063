"""Normalisation layers. `weight_attr=False` and `bias_attr=False` leave the scale and the shift out."""

from typing import Any, ClassVar

import numpy as np

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.arguments import SizeLike
from dy2st.runtime.nn.creation import AttrLike
from dy2st.runtime.nn.functional.base import with_rank
from dy2st.runtime.nn.functional.normalization import batch_norm, group_norm, layer_norm, rms_norm
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.ops import Array
from dy2st.runtime.tensor import Tensor


class _Normalization(Layer):
    def __init__(self, shape: SizeLike, epsilon: float, weight_attr: AttrLike, bias_attr: AttrLike) -> None:
        self.epsilon = arguments.not_negative("epsilon", epsilon)
        self.weight = self.create_parameter(shape, weight_attr, default_initializer="ones")
        self.bias = self.create_parameter(shape, bias_attr, is_bias=True)


class _BatchNorm(_Normalization):
    _ranks: ClassVar[tuple[int, ...]]
    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        """The running statistics keep the fraction `momentum` of their value at each training step."""
        self.num_features = arguments.size("num_features", num_features)
        self.momentum = arguments.fraction("momentum", momentum)
        super().__init__(num_features, epsilon, weight_attr, bias_attr)
        self.register_buffer("running_mean", np.zeros(num_features, np.float32))
        self.register_buffer("running_var", np.ones(num_features, np.float32))

    def forward(self, x: Array) -> Any:
        x = with_rank("this batch norm", x, *self._ranks)
        mean, variance = self.running_mean, self.running_var
        return batch_norm(
            x, mean, variance, self.weight, self.bias, self.training, self.momentum, self.epsilon
        )


class BatchNorm1D(_BatchNorm):
    """For inputs of shape (N, C) or (N, C, L)."""

    _ranks = (2, 3)


class BatchNorm2D(_BatchNorm):
    """For inputs of shape (N, C, H, W)."""

    _ranks = (4,)


class LayerNorm(_Normalization):
    def __init__(
        self,
        normalized_shape: SizeLike,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        self.normalized_shape = arguments.sizes("normalized_shape", normalized_shape)
        super().__init__(normalized_shape, epsilon, weight_attr, bias_attr)

    def forward(self, x: Array) -> Any:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.epsilon)


class RMSNorm(LayerNorm):
    def __init__(
        self, normalized_shape: SizeLike, epsilon: float = 1e-6, weight_attr: AttrLike = None
    ) -> None:
        super().__init__(normalized_shape, epsilon, weight_attr, bias_attr=False)

    def forward(self, x: Array) -> Any:
        return rms_norm(x, self.normalized_shape, self.weight, self.epsilon)


class GroupNorm(_Normalization):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        self.num_groups = arguments.size("num_groups", num_groups)
        if arguments.size("num_channels", num_channels) % num_groups:
            raise ValueError(f"{num_groups} groups do not divide {num_channels} channels")
        super().__init__(num_channels, epsilon, weight_attr, bias_attr)

    def forward(self, x: Array) -> Any:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.epsilon)
