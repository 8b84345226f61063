"""What the maths functions share: float formats, polynomials, exact constants and calls to libm."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

from dy2st.runtime.backends.native.llvm import F32, I8, I16, I32, PTR, Builder, Type, Value

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction(Decimal(2).ln())
LN10 = Fraction(Decimal(10).ln())


def fraction_bits(type: Type) -> int:
    return 23 if type.bits == 32 else 52


def exponent_bias(type: Type) -> int:
    return 127 if type.bits == 32 else 1023


def by_width(x: Value, single: float, double: float) -> float:
    return single if x.type.bits == 32 else double


def split(number: Fraction, *widths: int) -> list[float]:
    """Floats that sum to `number`: one of each width in significant bits, and then the rest."""
    pieces = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - width)
        piece = round(number / unit) * unit
        pieces.append(float(piece))
        number -= piece
    return [*pieces, float(number)]


def bits_of(b: Builder, x: Value) -> Value:
    return b.bitcast(x, x.type.with_kind("i"))


def from_bits(b: Builder, bits: Value) -> Value:
    return b.bitcast(bits, bits.type.with_kind("f"))


def at_most(b: Builder, x: Value, limit: float) -> Value:
    """`min(x, limit)` in one instruction. NaN stays NaN."""
    return b.select(x > limit, limit, x)


def at_least(b: Builder, x: Value, limit: float) -> Value:
    return b.select(x < limit, limit, x)


def round_product(b: Builder, x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number nearest to `x * factor`, as a float and as an integer."""
    shifter = b.const(x.type, 1.5 * 2.0 ** fraction_bits(x.type))  # adding it pushes the fraction out
    shifted = b.fma(x, factor, shifter)
    return shifted - shifter, bits_of(b, shifted) - bits_of(b, shifter)


def power_of_two(b: Builder, exponent: Value) -> Value:
    """`2.0 ** exponent` for an integer within the range of normal floats."""
    return from_bits(b, (exponent + exponent_bias(exponent.type)) << fraction_bits(exponent.type))


def polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme, whose chain of dependent instructions is short."""
    terms = [b.const(x.type, coefficient) for coefficient in coefficients]
    while len(terms) > 3:
        paired = [b.fma(terms[i + 1], x, terms[i]) for i in range(0, len(terms) - 1, 2)]
        terms = paired + terms[2 * len(paired) :]
        x = x * x
    total = terms.pop()
    while terms:
        total = b.fma(total, x, terms.pop())
    return total


def has_wide_instructions(b: Builder, x: Value) -> bool:
    """Whether `avx512` can take `x`, and that pays."""
    return b.target.has_avx512 and x.type.lanes * x.type.size > 16


def avx512(b: Builder, name: str, *operands: Value, mode: int | None = None) -> Value:
    """An instruction on floats that LLVM knows only for whole registers. `mode` is its immediate operand."""
    type, width = operands[0].type, b.lanes(operands[0].type.element)
    name = f"llvm.x86.avx512.mask.{name}.{'ps' if type.bits == 32 else 'pd'}.512"
    modes = [] if mode is None else [b.const(I32, mode)]
    every_lane, current_rounding = b.const(I16 if type.bits == 32 else I8, -1), b.const(I32, 4)
    results = []
    for start in range(0, type.lanes, width):
        picks = [min(lane, type.lanes - 1) for lane in range(start, start + width)]
        own = [x if type.lanes == width else b.shuffle(x, None, picks) for x in operands]
        results.append(b.call_external(name, own[0].type, *own, *modes, own[0], every_lane, current_rounding))
    return b.concatenate(results, type.lanes)


def per_lane(
    b: Builder, name: str, write: Callable[..., Sequence[Value]], operands: Sequence[Value], results: int = 1
) -> list[Value]:
    """Apply scalar code to each lane, out of line. The results have the type of the operands."""
    type = operands[0].type
    if type.lanes == 1:
        return list(write(*operands))

    def write_loop(slots: Value) -> None:
        for lane in b.range(0, type.lanes):
            scalars = [b.load(type.element, slots, lane + i * type.lanes) for i in range(len(operands))]
            for i, result in enumerate(write(*scalars)):
                b.store(result, slots, lane + i * type.lanes)

    slots = b.alloca(type, max(len(operands), results))
    for i, operand in enumerate(operands):
        b.store(operand, slots, i * type.lanes)
    b.call(b.helper((f"each_{name}", type), None, [PTR], write_loop), slots)
    return [b.load(type, slots, i * type.lanes) for i in range(results)]


def libm(b: Builder, name: str, *operands: Value) -> Value:
    """Call the C library's function, named as for doubles, on each lane."""
    values = b.unify(*operands)
    element = values[0].type.element
    symbol = name + "f" if element is F32 else name
    # We never read errno, so the call may be moved or dropped. `nobuiltin` keeps LLVM's rewrites away.
    function = b.declare(symbol, element, [element] * len(values), "memory(none) willreturn nobuiltin")
    return per_lane(b, name, lambda *scalars: [b.call(function, *scalars)], values)[0]


def with_rare_path(b: Builder, usual: Value, is_rare: Value, write_rare: Callable[[], Value]) -> Value:
    """`usual`, except in the lanes of `is_rare`. The rare code runs only if a lane needs it."""
    result = b.variable(usual)
    with b.if_(b.reduce("or", is_rare), likely=False):
        result.set(b.select(is_rare, write_rare(), usual))
    return result.get()
