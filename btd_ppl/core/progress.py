"""A progress line for long fits, on a terminal or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 1.0


@contextmanager
def progress_line(title: str, show: bool | None, unit: str = " sweeps") -> Iterator[Callable[[str], None]]:
    """Yield `tick(status)`, to call once a sweep. `show=None` appears after a second, if someone can see it."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    due = time.monotonic() + (0 if show else QUIET_SECONDS)
    bar: Any = None
    ticks = 0

    def tick(status: str) -> None:
        nonlocal bar, ticks
        ticks += 1
        if bar is not None:
            bar.set_postfix_str(status, refresh=False)
            bar.update()
        elif (watched if show is None else show) and time.monotonic() >= due:
            from tqdm import tqdm

            bar = tqdm(desc=title, unit=unit, initial=ticks, postfix=status, leave=False)

    try:
        yield tick
    finally:
        if bar is not None:
            bar.close()
