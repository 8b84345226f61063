"""Convolution and pooling over inputs of shape (N, C, ...)."""

from typing import Any, ClassVar

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.arguments import PaddingLike, SizeLike
from dy2st.runtime.nn.creation import AttrLike
from dy2st.runtime.nn.functional import spatial
from dy2st.runtime.nn.functional.base import with_rank
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.ops import Array


class _Spatial(Layer):
    # The number of spatial axes.
    _rank: ClassVar[int]

    def _checked(self, x: Array) -> Any:
        return with_rank(type(self).__name__, x, self._rank + 2)


class _Convolution(_Spatial):
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: SizeLike,
        stride: SizeLike = 1,
        padding: PaddingLike = 0,
        dilation: SizeLike = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        rank = self._rank
        self.in_channels = arguments.size("in_channels", in_channels)
        self.out_channels = arguments.size("out_channels", out_channels)
        self.kernel_size = arguments.sizes("kernel_size", kernel_size, rank)
        self.stride = arguments.sizes("stride", stride, rank)
        self.padding = arguments.padding(padding, rank)
        self.dilation = arguments.sizes("dilation", dilation, rank)
        self.groups = arguments.size("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups must divide {in_channels} and {out_channels} channels")
        whole, split = (in_channels, out_channels) if self._transposed else (out_channels, in_channels)
        shape, attr = (whole, split // groups, *self.kernel_size), arguments.required(weight_attr)
        self.weight = self.create_parameter(shape, attr, default_initializer="he_normal")
        self.bias = self.create_parameter(out_channels, bias_attr, is_bias=True)

    def forward(self, x: Array) -> Any:
        return spatial.conv(
            self._checked(x), self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _TransposedConvolution(_Convolution):
    _transposed = True

    def __init__(self, *args: Any, output_padding: SizeLike = 0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.padding = arguments.pairs(self.padding, self._rank)
        self.output_padding = arguments.output_padding(output_padding, self.stride)

    def forward(self, x: Array) -> Any:
        options = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return spatial.conv_transpose(self._checked(x), self.weight, self.bias, *options)


class _MaxPool(_Spatial):
    def __init__(
        self,
        kernel_size: SizeLike,
        stride: SizeLike | None = None,
        padding: PaddingLike = 0,
        *,
        ceil_mode: bool = False,
    ) -> None:
        rank = self._rank
        self.kernel_size, self.stride, self.padding = arguments.pooling(rank, kernel_size, stride, padding)
        self.ceil_mode = ceil_mode

    def forward(self, x: Array) -> Any:
        return spatial.max_pool(
            self._checked(x), self.kernel_size, self.stride, self.padding, ceil_mode=self.ceil_mode
        )


class _AvgPool(_MaxPool):
    def __init__(self, *args: Any, exclusive: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.exclusive = exclusive

    def forward(self, x: Array) -> Any:
        options = self.kernel_size, self.stride, self.padding
        return spatial.avg_pool(
            self._checked(x), *options, ceil_mode=self.ceil_mode, exclusive=self.exclusive
        )


class _AdaptiveAvgPool(_Spatial):
    def __init__(self, output_size: Any) -> None:
        self.output_size = arguments.output_sizes(output_size, self._rank)

    def forward(self, x: Array) -> Any:
        return spatial.adaptive_avg_pool(self._checked(x), self.output_size)


class _AdaptiveMaxPool(_AdaptiveAvgPool):
    def forward(self, x: Array) -> Any:
        return spatial.adaptive_max_pool(self._checked(x), self.output_size)


class Conv1D(_Convolution):
    _rank = 1


class Conv2D(_Convolution):
    _rank = 2


class Conv1DTranspose(_TransposedConvolution):
    _rank = 1


class Conv2DTranspose(_TransposedConvolution):
    _rank = 2


class MaxPool1D(_MaxPool):
    _rank = 1


class MaxPool2D(_MaxPool):
    _rank = 2


class AvgPool1D(_AvgPool):
    _rank = 1


class AvgPool2D(_AvgPool):
    _rank = 2


class AdaptiveAvgPool1D(_AdaptiveAvgPool):
    _rank = 1


class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    _rank = 2


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    _rank = 1


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    _rank = 2
