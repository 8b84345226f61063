"""Which arrays are stored in another order than C's, and the copies that this takes."""

from __future__ import annotations

from typing import NamedTuple

from dy2st.runtime.backends.native.arrays import Order
from dy2st.runtime.backends.native.layouts.invariants import repack_invariants
from dy2st.runtime.backends.native.layouts.narrow import turn_narrow_arrays
from dy2st.runtime.ir import Program, Value


class Layouts(NamedTuple):
    # The order in which to store a value, if it is stored at all.
    orders: dict[Value, Order]
    # The copies of matrices whose lines are to start on cache lines, in this order.
    repacked: dict[Value, Order]


def lay_out(program: Program) -> Layouts:
    """Adds the copies to `program`."""
    orders = turn_narrow_arrays(program)
    return Layouts(orders, repack_invariants(program, orders))
