"""Layers that hold other layers, or parameters, in a list or a dict."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Self

from dy2st.runtime.nn.layer import Layer, checked_member
from dy2st.runtime.nn.parameter import Parameter


class _List(Layer):
    _kind: ClassVar[type]

    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self._items: list[Any] = []
        self.extend(() if items is None else items)

    def _checked(self, item: Any) -> Any:
        if not isinstance(item, self._kind):
            raise TypeError(
                f"a {type(self).__name__} holds {self._kind.__name__}s, not {type(item).__name__}"
            )
        return item

    def _members(self) -> list[tuple[str, Any]]:
        return [(str(position), item) for position, item in enumerate(self._items)] + super()._members()

    def append(self, item: Any) -> Self:
        self._items.append(self._checked(item))
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        self._items.extend([self._checked(item) for item in items])
        return self

    def insert(self, position: int, item: Any) -> None:
        self._items.insert(position, self._checked(item))

    def __getitem__(self, position: int | slice) -> Any:
        return type(self)(self._items[position]) if isinstance(position, slice) else self._items[position]

    def __setitem__(self, position: int, item: Any) -> None:
        self._items[position] = self._checked(item)

    def __delitem__(self, position: int | slice) -> None:
        del self._items[position]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


class LayerList(_List):
    """A list whose items are sublayers. Those in a plain list are not."""

    _kind = Layer


class ParameterList(_List):
    _kind = Parameter


class _Named(Layer):
    def __init__(self, named: Iterable[tuple[str, Layer]]) -> None:
        self._layers: dict[str, Layer] = {}
        for name, layer in named:
            if name in self._layers:
                raise ValueError(f"two layers are named {name!r}")
            self.add_sublayer(name, layer)

    def add_sublayer(self, name: str, sublayer: Layer | None) -> Any:
        self._layers[name] = checked_member(name, sublayer, Layer)
        return sublayer

    def _members(self) -> list[tuple[str, Any]]:
        return list(self._layers.items()) + super()._members()

    def __len__(self) -> int:
        return len(self._layers)


class LayerDict(_Named):
    def __init__(self, layers: Mapping[str, Layer] | Iterable[tuple[str, Layer]] = ()) -> None:
        super().__init__(layers.items() if isinstance(layers, Mapping) else layers)

    def __getitem__(self, name: str) -> Any:
        return self._layers[name]

    def __setitem__(self, name: str, layer: Layer) -> None:
        self.add_sublayer(name, layer)

    def __delitem__(self, name: str) -> None:
        del self._layers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def keys(self) -> KeysView[str]:
        return self._layers.keys()

    def values(self) -> ValuesView[Layer]:
        return self._layers.values()

    def items(self) -> ItemsView[str, Layer]:
        return self._layers.items()


class Sequential(_Named):
    """Runs its layers in order. Takes layers, (name, layer) pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        named = [item if isinstance(item, tuple) else (str(k), item) for k, item in enumerate(layers)]
        super().__init__(named)

    def append(self, layer: Layer) -> Self:
        position = len(self._layers)
        while str(position) in self._layers:
            position += 1
        self.add_sublayer(str(position), layer)
        return self

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            return Sequential(*list(self._layers.items())[key])
        return self._layers[key] if isinstance(key, str) else list(self._layers.values())[key]

    def __setitem__(self, key: int | str, layer: Layer) -> None:
        self.add_sublayer(key if isinstance(key, str) else list(self._layers)[key], layer)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._layers.values())

    def forward(self, x: Any) -> Any:
        for layer in self._layers.values():
            x = layer(x)
        return x
