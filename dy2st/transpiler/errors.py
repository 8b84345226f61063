"""Why a function cannot be rewritten."""

IS_ASYNC = "it is an `async` function"


class SourceError(Exception):
    """The source is missing, out of date or past a limit, or a rewrite would change its meaning."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
