"""The operators and methods of ndarray, shared by traced arrays and Tensors."""

from numpy.lib.mixins import NDArrayOperatorsMixin

from dy2st.runtime.numpy.dispatch import NumpyProtocols


class ArrayMethods(NumpyProtocols, NDArrayOperatorsMixin):
    __slots__ = ()
