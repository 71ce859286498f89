"""Keep small products on one BLAS thread, where waking the others costs more than it saves."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

# The BLAS setting is global to the process, so fits in parallel threads share one count.
_lock = Lock()
_open: Counter[str] = Counter()
_limit: list[Any] = []


def one_blas_thread() -> AbstractContextManager[None]:
    """Wrap a whole fit in this."""
    return _region("small")


def all_blas_threads() -> AbstractContextManager[None]:
    """Inside a fit, restore the user's own setting for a large product."""
    return _region("large")


@contextmanager
def _region(kind: str) -> Iterator[None]:
    _count(kind, +1)
    try:
        yield
    finally:
        _count(kind, -1)


def _count(kind: str, step: int) -> None:
    with _lock:
        _open[kind] += step
        wanted = _open["small"] and not _open["large"]
        if wanted and not _limit:
            _limit.append(_blas().limit(limits=1))
        elif _limit and not wanted:
            _limit.pop().restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
