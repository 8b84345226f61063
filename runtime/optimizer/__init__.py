"""Optimizers, and in `lr` the schedules for their learning rates."""

from dy2st.runtime.optimizer import lr
from dy2st.runtime.optimizer.base import Optimizer
from dy2st.runtime.optimizer.rules import SGD, Adam, AdamW, Momentum

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]
