"""What a saved result is made of: named plain values and arrays, under a tag that says what they describe."""

from collections.abc import Iterable
from typing import Any

Record = dict[str, Any]


def record(tag: str, source: object, names: str, **more: Any) -> Record:
    return {"tag": tag, **{name: getattr(source, name) for name in names.split()}, **more}


def values(saved: Record, names: str | None = None) -> Record:
    """The named values or, by default, all but the tag."""
    return {name: saved[name] for name in (names.split() if names else saved) if name != "tag"}


def restore(saved: Record, classes: Iterable[Any]) -> Any:
    """Built by the `from_record` of the class that has this record's tag."""
    for cls in classes:
        if cls.tag == saved["tag"]:
            return cls.from_record(saved)
    raise ValueError(f"it holds a part, {saved['tag']!r}, that this release does not know; upgrade btd-ppl")
