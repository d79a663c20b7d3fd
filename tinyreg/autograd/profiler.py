"""Labels for a profiler. The profiler itself is a placeholder."""

import contextlib

from tinyreg import _absent


class record_function(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """A label for a block or function, which nothing reads."""

    def __init__(self, name: str, args: str | None = None) -> None:
        super().__init__()


_absent.explain(__name__)
