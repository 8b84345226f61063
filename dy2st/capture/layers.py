"""Recognise a Layer without importing `nn`, which code on plain arrays never needs."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

if TYPE_CHECKING:
    from dy2st.runtime.nn import Layer


def is_layer(value: Any) -> TypeGuard[Layer]:
    module = sys.modules.get("dy2st.runtime.nn.layer")
    return module is not None and isinstance(value, module.Layer)
