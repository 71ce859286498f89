"""A progress line for long fits, on a terminal or in a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_line: ContextVar[Any] = ContextVar("line", default=None)


def tick(status: object) -> None:
    """Count one step on the line, if one is open."""
    if (line := _line.get()) is not None:
        line.set_postfix_str(str(status), refresh=not (line.n or line.delay))
        line.update()


@contextmanager
def progress_line(title: str, show: bool | None, unit: str = " sweeps") -> Iterator[None]:
    """`show=None` appears after a second, if someone can see it."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if show is None else show):
        yield
        return
    from tqdm import tqdm

    with tqdm(desc=title, unit=unit, leave=False, delay=0 if show else 1) as line:
        token = _line.set(line)
        try:
            yield
        finally:
            _line.reset(token)
