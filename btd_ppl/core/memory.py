"""Refuse at once a request that this machine's memory cannot hold."""

import psutil


def free_memory() -> int:
    return psutil.virtual_memory().available


def require_memory(n_bytes: float, purpose: str, way_forward: str) -> None:
    if n_bytes > (available := free_memory()):
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 1e9:.3g} GB, and {available / 1e9:.3g} GB is free; {way_forward}"
        )
