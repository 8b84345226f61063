"""The switch with which a converted function puts every layer inside it in inference mode."""

from contextvars import ContextVar

# While true, dropout and batch norm act as in inference, whatever their layers say.
inference: ContextVar[bool] = ContextVar("inference", default=False)
