"""The typed SSA form that capture produces and every back end reads."""

from dy2st.runtime.ir.graph import Block, Op, Position, Program, Value, constant, substitute
from dy2st.runtime.ir.types import BOOL, INDEX, ArrayType, ListType, Shape, Type, accepts, join
from dy2st.runtime.ir.verifier import InvalidProgram, verify

__all__ = [
    "BOOL",
    "INDEX",
    "ArrayType",
    "Block",
    "InvalidProgram",
    "ListType",
    "Op",
    "Position",
    "Program",
    "Shape",
    "Type",
    "Value",
    "accepts",
    "constant",
    "join",
    "substitute",
    "verify",
]
