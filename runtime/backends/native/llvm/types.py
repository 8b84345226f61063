"""The types of values in generated code. Unlike LLVM's own, integer types know their signedness."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np


class Type:
    """A scalar or vector type. Types are interned, so compare them with `is`.

    `kind` is NumPy's letter ("b", "i", "u" or "f"), or "p" for a pointer.
    """

    __slots__ = ("bits", "kind", "lanes", "size", "suffix", "text")

    def __init__(self, kind: str, bits: int, lanes: int) -> None:
        self.kind, self.bits, self.lanes = kind, bits, lanes
        self.size = max(bits // 8, 1)  # of one element in memory
        if kind == "p":
            element, suffix = "ptr", "p0"
        elif kind == "f":
            element, suffix = {32: "float", 64: "double"}[bits], f"f{bits}"
        else:
            element = suffix = f"i{bits}"
        self.text = element if lanes == 1 else f"<{lanes} x {element}>"
        self.suffix = suffix if lanes == 1 else f"v{lanes}{suffix}"  # as in the names of intrinsics

    @staticmethod
    @functools.cache
    def get(kind: str, bits: int, lanes: int, /) -> Type:
        return Type(kind, bits, lanes)

    @staticmethod
    def of(dtype: np.dtype[Any], lanes: int = 1) -> Type:
        """The type of a NumPy dtype that is bool, an integer, float32 or float64."""
        return Type.get(dtype.kind, 1 if dtype.kind == "b" else dtype.itemsize * 8, lanes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @property
    def element(self) -> Type:
        return self.vector(1)

    def vector(self, lanes: int) -> Type:
        """The same element in `lanes` lanes. One lane is a plain scalar."""
        return Type.get(self.kind, self.bits, lanes)

    def with_kind(self, kind: str) -> Type:
        """The type of the same width and lanes, such as the integer that holds a float's bits."""
        return Type.get(kind, self.bits, self.lanes)

    def literal(self, number: float) -> str:
        """`number` in every lane, spelled for LLVM."""
        if self.kind == "f":
            if self.bits == 32:
                with np.errstate(over="ignore"):
                    number = float(np.float32(number))
            text = "0x" + struct.pack(">d", number).hex()
        elif self.kind == "b":
            text = "true" if number else "false"
        elif self.kind == "p":
            if number:
                raise ValueError("generated code may not hold absolute addresses")
            text = "null"
        else:
            if number != int(number):
                raise TypeError(f"{number!r} is not an integer")
            half = 1 << (self.bits - 1)
            text = str((int(number) + half) % (2 * half) - half)
        return text if self.lanes == 1 else f"splat ({self.element.text} {text})"

    def __repr__(self) -> str:
        return f"{self.kind}{self.bits}" + (f"x{self.lanes}" if self.lanes > 1 else "")


BOOL = Type.get("b", 1, 1)
I8, I16, I32, I64 = (Type.get("i", bits, 1) for bits in (8, 16, 32, 64))
U8, U32, U64 = (Type.get("u", bits, 1) for bits in (8, 32, 64))
F32, F64 = (Type.get("f", bits, 1) for bits in (32, 64))
PTR = Type.get("p", 64, 1)
