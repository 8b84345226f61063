"""Linear maps, embeddings, dropout and attention."""

from collections.abc import Sequence
from typing import Any

from dy2st.runtime.nn import arguments
from dy2st.runtime.nn.creation import AttrLike
from dy2st.runtime.nn.functional.common import attention_weights, dropout, embedding, flatten, linear
from dy2st.runtime.nn.layer import Layer
from dy2st.runtime.ops import Array


class Identity(Layer):
    def forward(self, x: Any) -> Any:
        return x


class Flatten(Layer):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, x: Array) -> Any:
        return flatten(x, self.start_axis, self.stop_axis)


class Linear(Layer):
    """`x @ weight.T + bias`. `bias_attr=False` leaves the bias out."""

    def __init__(
        self, in_features: int, out_features: int, weight_attr: AttrLike = None, bias_attr: AttrLike = None
    ) -> None:
        self.in_features = arguments.size("in_features", in_features)
        self.out_features = arguments.size("out_features", out_features)
        self.weight = self.create_parameter((out_features, in_features), arguments.required(weight_attr))
        self.bias = self.create_parameter(out_features, bias_attr, is_bias=True)

    def forward(self, x: Array) -> Any:
        return linear(x, self.weight, self.bias)


class Embedding(Layer):
    """A table with one row for each id. The id `padding_idx` gives zeros."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        weight_attr: AttrLike = None,
    ) -> None:
        self.num_embeddings = arguments.size("num_embeddings", num_embeddings)
        self.embedding_dim = arguments.size("embedding_dim", embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} is not among the {num_embeddings} ids")
        self.padding_idx = padding_idx
        shape = (num_embeddings, embedding_dim)
        self.weight = self.create_parameter(
            shape, arguments.required(weight_attr), default_initializer="normal"
        )

    def forward(self, x: Array) -> Any:
        return embedding(x, self.weight, self.padding_idx)


class Dropout(Layer):
    def __init__(self, p: float = 0.5, axis: int | Sequence[int] | None = None) -> None:
        self.p = arguments.fraction("p", p)
        self.axis = axis

    def forward(self, x: Array) -> Any:
        return dropout(x, self.p, self.axis, self.training)


class Dropout2D(Dropout):
    """Drops whole channels."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p, axis=(0, 1))


class MultiHeadAttention(Layer):
    """Takes inputs of shape (batch, length, features). With `need_weights`, also gives the weights."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        self.embed_dim = arguments.size("embed_dim", embed_dim)
        self.num_heads = arguments.size("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide embed_dim {embed_dim}")
        self.dropout = arguments.fraction("dropout", dropout)
        self.need_weights = need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(embed_dim if kdim is None else kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(embed_dim if vdim is None else vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _by_head(self, x: Array) -> Array:
        return x.reshape((*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)).swapaxes(-3, -2)

    def forward(
        self,
        query: Array,
        key: Array = None,
        value: Array = None,
        attn_mask: Array = None,
        is_causal: bool = False,
    ) -> Any:
        """`attn_mask` broadcasts to (batch, heads, queries, keys): true to look, or a float to add."""
        key = query if key is None else key
        value = key if value is None else value
        queries, keys = self._by_head(self.q_proj(query)), self._by_head(self.k_proj(key))
        weights = attention_weights(queries, keys, attn_mask, is_causal)
        weights = dropout(weights, self.dropout, None, self.training)
        mixed = (weights @ self._by_head(self.v_proj(value))).swapaxes(-3, -2)
        out = self.out_proj(flatten(mixed, -2))
        return (out, weights) if self.need_weights else out
