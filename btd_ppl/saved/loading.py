"""`load`: from a file of any format to a result."""

from os import PathLike
from pathlib import Path
from typing import Any

import btd_ppl
from btd_ppl.io.reading import require_file, unreadable
from btd_ppl.io.saving import read_record
from btd_ppl.results import restore_result
from btd_ppl.saved.format1 import upgraded

# By name, so that only the class in hand is imported.
CLASSES = {"btd": "BTDFit", "pta": "PTAFit", "unmixing": "Unmixing", "separation": "Separation"}


def load(path: str | PathLike[str], data: Any = None) -> Any:
    """A saved result. Give the `data` that it was fitted to for `compare`, its model and its residuals."""
    path = Path(path).expanduser()
    require_file(path)
    with unreadable(path, "a saved result"):
        version, saved = read_record(path)
        result = restore_result(
            getattr(btd_ppl, CLASSES[saved["tag"]]), upgraded(saved) if version == 1 else saved
        )
    return result if data is None else result.with_data(data)
