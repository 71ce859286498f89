"""Refuse at once a request that this machine's memory cannot hold."""

import psutil


def require_memory(n_bytes: float, purpose: str, way_forward: str) -> None:
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MemoryError(
            f"{purpose} needs about {n_bytes / 1e9:.3g} GB, and {available / 1e9:.3g} GB is free; {way_forward}"
        )
