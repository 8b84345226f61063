"""Write LLVM IR as text, and turn it into machine code."""

from dy2st.runtime.backends.native.llvm.builder import Builder, Closure, Variable
from dy2st.runtime.backends.native.llvm.engine import Library, compile_object, load, optimized_text
from dy2st.runtime.backends.native.llvm.module import Function
from dy2st.runtime.backends.native.llvm.target import AARCH64, Target, host_target
from dy2st.runtime.backends.native.llvm.types import (
    BOOL,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    PTR,
    U8,
    U32,
    U64,
    Type,
)
from dy2st.runtime.backends.native.llvm.values import Condition, Index, Operand, Value

__all__ = [
    "AARCH64",
    "BOOL",
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "PTR",
    "U8",
    "U32",
    "U64",
    "Builder",
    "Closure",
    "Condition",
    "Function",
    "Index",
    "Library",
    "Operand",
    "Target",
    "Type",
    "Value",
    "Variable",
    "compile_object",
    "host_target",
    "load",
    "optimized_text",
]
