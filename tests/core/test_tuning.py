"""Tuning numbers stand in one place, each with its reason."""

import re
from pathlib import Path

from btd_ppl.core import tuning

SOURCE = Path(tuning.__file__)


def test_each_number_has_a_reason():
    lines = re.findall(r"^[A-Z].* = .*", SOURCE.read_text("utf-8"), re.MULTILINE)
    assert lines and [line for line in lines if "  # " not in line] == []


def test_each_number_is_used():
    package = "".join(path.read_text("utf-8") for path in SOURCE.parents[1].rglob("*.py"))
    assert set(re.findall(r"\btuning\.([A-Z_]+)\b", package)) == set(filter(str.isupper, vars(tuning)))
